// Everything a test needs.
#pragma once

#include <gtest/gtest.h>

#include "hotloop/hotloop.hpp"
#include "support/array.hpp"
#include "support/expect.hpp"
#include "support/problem.hpp"
#include "support/reference.hpp"
#include "support/targets.hpp"
