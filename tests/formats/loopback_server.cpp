#include "loopback_server.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>
#include <utility>

#include "formats/sha256.hpp"

namespace hl::test {
namespace {

std::string requested_name(int connection) {
  std::string request;
  char next = 0;
  while (!request.ends_with("\r\n\r\n") && recv(connection, &next, 1, 0) == 1) request += next;
  const std::size_t begin = request.find('/') + 1;
  return request.substr(begin, request.find(' ', begin) - begin);
}

}  // namespace

LoopbackServer::LoopbackServer(Files responses)
    : responses_(std::move(responses)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, size) != 0 || listen(listener_, 8) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    close(listener_);
    throw std::runtime_error("cannot listen on the loopback address");
  }
  url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port)) + "/";
  thread_ = std::thread(&LoopbackServer::serve, this);
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

void LoopbackServer::serve() {
  const std::string not_found = "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";
  std::vector<int> connections;
  while (true) {
    const int connection = accept(listener_, nullptr, nullptr);
    if (connection < 0) break;
    connections.push_back(connection);
    const auto found = responses_.find(requested_name(connection));
    const std::string& response = found != responses_.end() ? found->second : not_found;
    ++requests_;
    send(connection, response.data(), response.size(), MSG_NOSIGNAL);
  }
  for (const int connection : connections) close(connection);
}

Files responses_for(Files files) {
  for (auto& [name, contents] : files) {
    contents.insert(0, "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(contents.size()) + "\r\n\r\n");
  }
  return files;
}

io::Publication publish(const Files& files, const std::vector<std::string>& mirrors) {
  io::Publication publication{.mirrors = mirrors, .files = {}, .timeout = std::chrono::seconds(2)};
  for (const auto& [name, contents] : files)
    publication.files.push_back({name, contents.size(), io::sha256(contents)});
  return publication;
}

}  // namespace hl::test
