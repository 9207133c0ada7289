#include "support/scratch.hpp"

#include <cstdlib>
#include <stdexcept>

namespace hl::test {
namespace {

void set_variable(const char* name, const char* value) {
  if (value != nullptr) {
    setenv(name, value, 1);
  } else {
    unsetenv(name);
  }
}

}  // namespace

fs::path fixture_path(const std::string& name) { return fs::path(HOTLOOP_FIXTURES) / name; }

ScratchFolder::ScratchFolder() {
  std::string name = fs::temp_directory_path() / "hotloop-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  set_variable(name, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, before_ ? before_->c_str() : nullptr); }

}  // namespace hl::test
