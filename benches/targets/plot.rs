//! Latency against load, as SVG.

use berth::cli::load::open_loop::Summary;

const LEFT: f64 = 70.0;
const RIGHT: f64 = 590.0;
const BOTTOM: f64 = 270.0;
const DECADE: f64 = 60.0;

pub fn write(points: &[Summary]) {
    let most = points.iter().map(|point| f64::from(point.rate)).fold(0.0, f64::max);
    let x = |point: &Summary| LEFT + (RIGHT - LEFT) * f64::from(point.rate) / most;
    let y = |ms: f64| (BOTTOM - DECADE * (ms / 0.01).log10()).clamp(10.0, BOTTOM);
    let text = |x: f64, y: f64, anchor: &str, words: &str| {
        format!("<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}'>{words}</text>\n")
    };
    let mut svg =
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 320' font-family='sans-serif' font-size='12'>\n"
            .to_owned();
    svg += "<rect width='640' height='320' fill='white'/>\n";
    for ms in [0.01, 0.1, 1.0, 10.0, 100.0] {
        svg += &format!("<path d='M{LEFT} {:.0}H{RIGHT}' stroke='#ddd'/>\n", y(ms));
        svg += &text(LEFT - 8.0, y(ms) + 4.0, "end", &format!("{ms} ms"));
    }
    for point in points.iter() {
        svg += &text(x(point), BOTTOM + 18.0, "middle", &point.rate.to_string());
    }
    svg += &text(330.0, BOTTOM + 40.0, "middle", "Score calls a second, one query each, on 5,000 nodes");
    for (name, colour) in [("p50", "#1f77b4"), ("p99", "#d62728")] {
        let height = |point: &Summary| y(if name == "p50" { point.latency_ms.p50 } else { point.latency_ms.p99 });
        let line: Vec<String> = points.iter().map(|point| format!("{:.0},{:.0}", x(point), height(point))).collect();
        svg += &format!("<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2'/>\n", line.join(" "));
        svg += &text(RIGHT + 8.0, points.last().map_or(0.0, height) + 4.0, "start", name);
    }
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("latency.svg");
    std::fs::write(&path, svg + "</svg>\n").unwrap();
    eprintln!("wrote {}", path.display());
}
