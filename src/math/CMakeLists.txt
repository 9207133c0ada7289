# Scalar math, written once for the CPU and the GPU. These headers include nothing from outside this folder,
# so that NVRTC can compile them too.
hotloop_level(math)
