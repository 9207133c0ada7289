// Offline, a program outside the installation gets the digits that were installed.
#include <hotloop/mnist.hpp>

int main() { return hl::load_mnist().source == hl::MnistSource::Sample ? 0 : 1; }
