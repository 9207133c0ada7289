// Charts as inline SVG, which the report's style sheet colours.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hl::io {

/// Safe between tags and in quoted attributes.
[[nodiscard]] std::string escape_html(std::string_view words);
/// That many significant digits, and all those before the point. NaN is a dash.
[[nodiscard]] std::string rounded(double value, int digits = 4);

struct Point {
  double x;
  double y;
};

/// Evenly spaced ones, so that the page stays small.
[[nodiscard]] std::vector<Point> thinned(const std::vector<Point>& points);

class Plot {
 public:
  /// How x is marked. For Powers, it is the decimal logarithm of what is shown.
  enum class Scale { Even, Whole, Powers };

  /// The axes span `extent`. Points that are not finite are ignored throughout.
  Plot(const std::vector<Point>& extent, std::string_view x_title, std::string_view y_title,
       Scale scale = Scale::Even);
  /// With the names at x = 0, 1, 2 and so on.
  Plot(const std::vector<Point>& extent, const std::vector<std::string>& x_names, std::string_view x_title,
       std::string_view y_title);

  // `style` is a class of the style sheet.
  void line(const std::vector<Point>& points, std::string_view style);
  void dots(const std::vector<Point>& points, std::string_view style);
  void vertical_rule(double x);
  void horizontal_rule(double y);
  [[nodiscard]] std::string svg() const;
  /// `caption` is HTML.
  [[nodiscard]] std::string figure(const std::string& caption) const;

 private:
  struct Axis {
    Axis(const std::vector<Point>& points, double Point::* coordinate, double least_step);
    /// From 0 to 1.
    [[nodiscard]] double share(double value) const { return (value - first * step) / (ticks * step); }

    double step = 1.0;
    double first = 0.0;  ///< In steps.
    int ticks = 1;
  };

  void frame(std::string_view x_title, std::string_view y_title);
  [[nodiscard]] Point place(Point point) const;

  Axis x_;
  Axis y_;
  std::string shapes_;
};

}  // namespace hl::io
