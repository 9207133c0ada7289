# Writes OUTPUT, a source file that holds the text of HEADERS (paths below ROOT) for NVRTC.
set(entries)
foreach(name IN LISTS HEADERS)
  file(READ ${ROOT}/${name} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"kernels/jit/headers.hpp\"
std::span<const hl::jit::Header> hl::jit::embedded_headers() {
static constexpr Header kHeaders[] = {
${entries}};
return kHeaders;
}
")
