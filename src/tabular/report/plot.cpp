#include "tabular/report/plot.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr double kWidth = 520;
constexpr double kHeight = 320;
constexpr double kLeft = 78;
constexpr double kRight = kWidth - 24;
constexpr double kTop = 12;
constexpr double kBottom = kHeight - 46;

bool is_finite(Point point) { return std::isfinite(point.x) && std::isfinite(point.y); }

std::string number(double value) { return text(std::setprecision(10), value); }

std::string segment(std::string_view style, Point from, Point to) {
  return text("<path class='", style, "' d='M", from.x, " ", from.y, "L", to.x, " ", to.y, "'/>");
}

std::string label(Point at, std::string_view anchor, const std::string& words, std::string_view more = "") {
  return text("<text x='", at.x, "' y='", at.y, "' text-anchor='", anchor, "'", more, ">", words, "</text>");
}

}  // namespace

std::string escape_html(std::string_view words) {
  std::string result;
  for (const char c : words) {
    if (static_cast<unsigned char>(c) < ' ') {
      result += ' ';
    } else if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
      result += text("&#", int{c}, ";");
    } else {
      result += c;
    }
  }
  return result;
}

std::string rounded(double value, int digits) {
  if (std::isnan(value)) return "–";
  if (std::abs(value) >= std::pow(10.0, digits) - 0.5 && std::abs(value) < 1e15)
    return text(std::llround(value));
  return text(std::setprecision(digits), value);
}

std::vector<Point> thinned(const std::vector<Point>& points) {
  constexpr std::size_t kMostPoints = 2000;
  if (points.size() <= kMostPoints) return points;
  std::vector<Point> kept;
  kept.reserve(kMostPoints);
  for (std::size_t i = 0; i < kMostPoints; ++i)
    kept.push_back(points[i * (points.size() - 1) / (kMostPoints - 1)]);
  return kept;
}

Plot::Axis::Axis(const std::vector<Point>& points, double Point::* coordinate, double least_step) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Point& point : points) {
    if (!is_finite(point)) continue;
    low = std::min(low, point.*coordinate);
    high = std::max(high, point.*coordinate);
  }
  if (low > high) return;
  const double span = std::max({high - low, std::abs(high) * 1e-9, 1e-30});
  const double rough = std::max((low == high ? std::max(std::abs(high), 1.0) : span) / 6, least_step);
  const double unit = std::pow(10.0, std::floor(std::log10(rough)));
  step = unit * (rough <= unit ? 1 : rough <= 2 * unit ? 2 : rough <= 5 * unit ? 5 : 10);
  first = std::floor(low / step);
  ticks = std::max(static_cast<int>(std::ceil(high / step) - first), 1);
}

Plot::Plot(const std::vector<Point>& extent, std::string_view x_title, std::string_view y_title, Scale scale)
    : x_(extent, &Point::x, scale == Scale::Even ? 0.0 : 1.0), y_(extent, &Point::y, 0.0) {
  for (int tick = 0; tick <= x_.ticks; ++tick) {
    const double x = (x_.first + tick) * x_.step;
    shapes_ += label({place({x, 0}).x, kBottom + 18}, "middle",
                     number(scale == Scale::Powers ? std::pow(10.0, x) : x));
  }
  frame(x_title, y_title);
}

Plot::Plot(const std::vector<Point>& extent, const std::vector<std::string>& x_names,
           std::string_view x_title, std::string_view y_title)
    : x_({}, &Point::x, 1.0), y_(extent, &Point::y, 0.0) {
  x_.first = -0.5;
  x_.ticks = static_cast<int>(x_names.size());
  // Names that would run into each other take two lines in turn, and shrink if that is not enough.
  constexpr double kLetterWidth = 7;
  std::size_t letters = 1;
  for (const std::string& name : x_names) letters = std::max(letters, name.size() + 1);
  const double room = (kRight - kLeft) / x_.ticks / (kLetterWidth * static_cast<double>(letters));
  const int lines = room < 1 ? 2 : 1;
  const std::string size = text(" style='font-size:", std::min(12.0, 12 * room * lines), "px'");
  for (int i = 0; i < x_.ticks; ++i) {
    const Point at{place({static_cast<double>(i), 0}).x, kBottom + (lines == 1 ? 18 : 14 + 12 * (i % 2))};
    shapes_ += label(at, "middle", escape_html(x_names[i]), size);
  }
  frame(x_title, y_title);
}

void Plot::frame(std::string_view x_title, std::string_view y_title) {
  for (int tick = 0; tick <= y_.ticks; ++tick) {
    const double y = (y_.first + tick) * y_.step;
    const double height = place({0, y}).y;
    shapes_ +=
        segment("grid", {kLeft, height}, {kRight, height}) + label({kLeft - 8, height + 4}, "end", number(y));
  }
  shapes_ += label({(kLeft + kRight) / 2, kHeight - 6}, "middle", escape_html(x_title));
  shapes_ += label({-(kTop + kBottom) / 2, 14}, "middle", escape_html(y_title), " transform='rotate(-90)'");
}

Point Plot::place(Point point) const {
  return {std::round(10 * (kLeft + x_.share(point.x) * (kRight - kLeft))) / 10,
          std::round(10 * (kBottom - y_.share(point.y) * (kBottom - kTop))) / 10};
}

void Plot::line(const std::vector<Point>& points, std::string_view style) {
  if (points.size() == 1) return dots(points, style);
  shapes_ += text("<polyline class='", style, "' points='");
  for (const Point& point : points) {
    if (is_finite(point)) shapes_ += text(place(point).x, ",", place(point).y, " ");
  }
  shapes_ += "'/>";
}

void Plot::dots(const std::vector<Point>& points, std::string_view style) {
  shapes_ += text("<g class='", style, "'>");
  for (const Point& point : points) {
    if (is_finite(point))
      shapes_ += text("<circle r='2.5' cx='", place(point).x, "' cy='", place(point).y, "'/>");
  }
  shapes_ += "</g>";
}

void Plot::vertical_rule(double x) {
  shapes_ += segment("rule", {place({x, 0}).x, kTop}, {place({x, 0}).x, kBottom});
}

void Plot::horizontal_rule(double y) {
  shapes_ += segment("rule", {kLeft, place({0, y}).y}, {kRight, place({0, y}).y});
}

std::string Plot::svg() const {
  return text("<svg role='img' viewBox='0 0 ", kWidth, " ", kHeight, "'>", shapes_, "</svg>\n");
}

std::string Plot::figure(const std::string& caption) const {
  return text("<figure>", svg(), "<figcaption>", caption, "</figcaption></figure>\n");
}

}  // namespace hl::io
