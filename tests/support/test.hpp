// Everything a test needs.
#pragma once

#include <gtest/gtest.h>

#include "array.hpp"
#include "expect.hpp"
#include "hotloop/symbolic.hpp"
#include "problem.hpp"
#include "reference.hpp"
#include "targets.hpp"
