//! The page's pictures, as SVG.

use std::fmt::Write;

use tilewright_ir::words;

use super::Profile;
use super::figures::{Text, amount};
use super::timeline::Timeline;

const WIDTH: f64 = 1060.0;
/// The colours that `page.css` has, as the classes `c0` and so on.
const COLOURS: usize = 8;
/// Of one character of a label, about.
const CHARACTER: f64 = 6.6;

fn picture(label: &str, width: f64, height: f64, body: &str) -> String {
    format!(r#"<svg role="img" aria-label="{label}" viewBox="0 0 {width} {height}">{body}</svg>"#)
}

fn label(svg: &mut String, [x, y]: [f64; 2], class: &str, text: &str) {
    _ = write!(svg, r#"<text x="{x:.1}" y="{y:.1}" class="{class}">{}</text>"#, Text(text));
}

fn rule(svg: &mut String, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2], class: &str) {
    _ = write!(
        svg,
        r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" class="{class}"/>"#
    );
}

/// A rectangle with a tooltip, and with `name` inside if that fits.
fn block(
    svg: &mut String,
    [x, y, width, height]: [f64; 4],
    class: &str,
    name: &str,
    tooltip: &str,
) {
    _ = write!(
        svg,
        r#"<rect x="{x:.1}" y="{y:.1}" width="{:.1}" height="{height}" rx="2" class="{class}"><title>{}</title></rect>"#,
        width.max(1.0),
        Text(tooltip),
    );
    if width > CHARACTER * name.chars().count() as f64 + 6.0 {
        label(svg, [x + width / 2.0, y + height / 2.0 + 4.0], "inside middle", name);
    }
}

/// Iterations that are left out take a narrow band, however long they are.
pub(super) fn timeline(timeline: &Timeline) -> String {
    const LEFT: f64 = 150.0;
    const ROW: f64 = 28.0;
    let (end, gaps) = (timeline.end(), &timeline.gaps);
    let band = (240.0 / gaps.len() as f64).min(70.0);
    let shown = end - gaps.iter().map(|gap| gap.end - gap.start).sum::<f64>();
    let scale = (WIDTH - LEFT - 4.0 - band * gaps.len() as f64) / shown.max(f64::MIN_POSITIVE);
    let x = |time: f64| {
        let (mut drawn, mut bands) = (time, 0.0);
        for gap in gaps {
            let within = (time - gap.start).clamp(0.0, gap.end - gap.start);
            drawn -= within;
            bands += within / (gap.end - gap.start).max(f64::MIN_POSITIVE);
        }
        LEFT + drawn * scale + bands * band
    };
    let (mut svg, bottom) = (String::new(), ROW * timeline.tracks.len() as f64);
    let slices = timeline.tracks.iter().flat_map(|(_, slices)| slices);
    let mut totals: Vec<(&str, f64)> = Vec::new();
    for slice in slices {
        match totals.iter_mut().find(|(name, _)| *name == slice.name) {
            Some((_, total)) => *total += slice.end - slice.start,
            None => totals.push((&slice.name, slice.end - slice.start)),
        }
    }
    totals.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (row, (name, slices)) in timeline.tracks.iter().enumerate() {
        let top = ROW * row as f64;
        block(&mut svg, [LEFT, top + 2.0, WIDTH - LEFT - 4.0, ROW - 4.0], "lane", "", name);
        label(&mut svg, [LEFT - 8.0, top + ROW / 2.0 + 4.0], "end", name);
        for slice in slices {
            let place = totals.iter().position(|(name, _)| *name == slice.name);
            let class = colour(place.unwrap_or(COLOURS));
            let time = amount(slice.end - slice.start, "s");
            let tooltip = format!("{}, line {}: {time}", slice.name, slice.line);
            let place = [x(slice.start), top + 2.0, x(slice.end) - x(slice.start), ROW - 4.0];
            block(&mut svg, place, &class, &slice.name, &tooltip);
        }
    }
    for gap in gaps {
        let (left, time) = (x(gap.start), amount(gap.end - gap.start, "s"));
        let tooltip = format!("further iterations of {}: {time}", gap.name);
        block(&mut svg, [left, 0.0, band, bottom], "gap", "", &tooltip);
        if band > 8.0 * CHARACTER {
            label(&mut svg, [left + band / 2.0, bottom / 2.0 - 4.0], "middle", "and so on");
            label(&mut svg, [left + band / 2.0, bottom / 2.0 + 12.0], "middle", &time);
        }
    }
    // A tick at each edge of a band, where there is room.
    let (mut last, edges) = (LEFT, gaps.iter().flat_map(|gap| [gap.start, gap.end]));
    label(&mut svg, [LEFT, bottom + 14.0], "", "0");
    for time in edges.filter(|&time| x(time) < WIDTH - 90.0) {
        if x(time) - last > 60.0 {
            last = x(time);
            label(&mut svg, [last, bottom + 14.0], "middle", &amount(time, "s"));
        }
    }
    label(&mut svg, [WIDTH - 4.0, bottom + 14.0], "end", &amount(end, "s"));
    let names = totals.iter().map(|(name, _)| name.to_string());
    let height = legend(&mut svg, [LEFT, bottom + 26.0], names.collect());
    picture("What each engine does over time", WIDTH, height, &svg)
}

/// The class of the `place`th largest thing. The smallest share one.
fn colour(place: usize) -> String {
    if place < COLOURS { format!("c{place}") } else { "other".to_owned() }
}

/// Names each colour, from the largest thing on. Gives where it ends.
fn legend(svg: &mut String, [first, mut top]: [f64; 2], mut names: Vec<String>) -> f64 {
    if names.len() > COLOURS + 1 {
        names.splice(COLOURS.., ["others".to_owned()]);
    }
    let mut left = first;
    for (place, name) in names.iter().enumerate() {
        let width = 30.0 + CHARACTER * name.chars().count() as f64;
        if left + width > WIDTH && left > first {
            (left, top) = (first, top + 18.0);
        }
        block(svg, [left, top, 10.0, 10.0], &colour(place), "", name);
        label(svg, [left + 14.0, top + 9.0], "", name);
        left += width;
    }
    top + 16.0
}

/// One core's memory, with each block that it holds at once. Free room takes at most half of it.
pub(super) fn scratchpad(profile: &Profile) -> String {
    let (prediction, peak) = (&profile.prediction, profile.peak_bytes());
    let each_core = (prediction.blocks / prediction.cores).ceil() as u64;
    let blocks = prediction.occupancy.blocks_per_core.min(each_core).max(1);
    let used = peak.saturating_mul(blocks);
    let free = profile.scratchpad().1.saturating_sub(used);
    let (mut svg, scale) = (String::new(), WIDTH / (used as f64 + free.min(used) as f64).max(1.0));
    let mut allocations = prediction.allocations.clone();
    allocations.sort_by_key(|it| std::cmp::Reverse(it.total_bytes()));
    block(&mut svg, [0.0, 0.0, WIDTH, 40.0], "lane", "", "free");
    let mut left = 0.0;
    for nth in 1..=blocks {
        let start = left;
        for (place, it) in allocations.iter().enumerate() {
            for slot in 0..it.slots {
                let name =
                    if it.slots > 1 { format!("{} [{slot}]", it.name) } else { it.name.clone() };
                let tooltip = format!("{name} of block {nth}: {}", words::bytes(it.bytes));
                let class = colour(place) + if nth > 1 { " faint" } else { "" };
                block(
                    &mut svg,
                    [left, 0.0, it.bytes as f64 * scale, 40.0],
                    &class,
                    &name,
                    &tooltip,
                );
                left += it.bytes as f64 * scale;
            }
        }
        if left - start > 60.0 {
            rule(&mut svg, [start + 3.0, 45.0], [left - 3.0, 45.0], "roof");
            label(&mut svg, [(start + left) / 2.0, 59.0], "middle", &format!("block {nth}"));
        }
    }
    if WIDTH - left > 100.0 {
        let cut = if free > used && used > 0 { ", not to scale" } else { "" };
        label(
            &mut svg,
            [(WIDTH + left) / 2.0, 24.0],
            "middle",
            &format!("{} free{cut}", words::bytes(free)),
        );
    }
    let sizes = allocations.iter().map(|it| match it.slots {
        1 => format!("{}: {}", it.name, words::bytes(it.bytes)),
        slots => format!("{}: {slots} × {}", it.name, words::bytes(it.bytes)),
    });
    let height = legend(&mut svg, [1.0, 68.0], sizes.collect());
    picture("What the memory of a core holds", WIDTH, height, &svg)
}

/// Both axes are logarithmic. The kernel lies at the bytes that it moves, and a ring marks where the
/// least bytes would put it.
pub(super) fn roofline(profile: &Profile) -> String {
    let (counters, roofline) = (&profile.prediction.counters, &profile.roofline);
    if roofline.least_flops <= 0.0 || counters.memory_bytes <= 0.0 || roofline.least_bytes <= 0.0 {
        return format!(
            "<p>With no arithmetic or no bytes to set against each other, there is one limit: {}.</p>",
            Text(profile.roofline_words())
        );
    }
    let (left, right, top, bottom) = (82.0, 490.0, 10.0, 222.0);
    let peak = (roofline.least_flops / roofline.compute_seconds).log10();
    let bandwidth = (roofline.least_bytes / roofline.memory_seconds).log10();
    let [moved, least] =
        [counters.memory_bytes, roofline.least_bytes].map(|it| (roofline.least_flops / it).log10());
    let (ridge, reached) =
        (peak - bandwidth, (roofline.least_flops / profile.predicted_seconds()).log10());
    let (x0, x1) = ((moved.min(ridge) - 1.0).floor(), (least.max(moved).max(ridge) + 0.5).ceil());
    let (y0, y1) = ((bandwidth + x0).min(reached - 0.2).floor(), peak.max(reached) + 0.4);
    let at = |x: f64, y: f64| {
        [
            left + (x - x0) / (x1 - x0) * (right - left),
            bottom - (y - y0) / (y1 - y0) * (bottom - top),
        ]
    };
    let decades = |from: f64, to: f64| {
        (from as i32..=to as i32).step_by(1 + (to - from) as usize / 7).map(f64::from)
    };
    let mut svg = String::new();
    for x in decades(x0, x1) {
        rule(&mut svg, at(x, y0), at(x, y1), "grid");
        let text = if x < 0.0 {
            format!("{:.*}", -x as usize, 10f64.powf(x))
        } else {
            format!("{}", 10f64.powf(x).round())
        };
        label(&mut svg, [at(x, y0)[0], bottom + 15.0], "middle", &text);
    }
    for y in decades(y0, y1) {
        rule(&mut svg, at(x0, y), at(x1, y), "grid");
        label(
            &mut svg,
            [left - 6.0, at(x0, y)[1] + 4.0],
            "end",
            &amount(10f64.powf(y), "FLOP/s").replace(".00", "").replace(".0 ", " "),
        );
    }
    label(
        &mut svg,
        [(left + right) / 2.0, bottom + 32.0],
        "middle",
        "operations for each byte of main memory",
    );
    rule(&mut svg, at(x0, bandwidth + x0), at(ridge, peak), "roof");
    rule(&mut svg, at(ridge, peak), at(x1, peak), "roof");
    label(
        &mut svg,
        [right - 4.0, at(x1, peak)[1] - 7.0],
        "end",
        &amount(10f64.powf(peak), "FLOP/s"),
    );
    let [x, y] = at(x0 + 0.1, bandwidth + x0 + 0.1);
    label(&mut svg, [x + 12.0, y + 4.0], "", &amount(10f64.powf(bandwidth), "B/s"));
    let ([x, y], [ideal_x, ideal_y]) = (at(moved, reached), at(least, peak.min(bandwidth + least)));
    rule(&mut svg, [x, y], [ideal_x, ideal_y], "toward");
    _ = write!(
        svg,
        r#"<circle cx="{ideal_x:.1}" cy="{ideal_y:.1}" r="5" class="ideal"><title>the best that any schedule could do</title></circle><circle cx="{x:.1}" cy="{y:.1}" r="6" class="kernel"/>"#
    );
    label(&mut svg, [x, y + 21.0], "middle strong", &profile.kernel);
    picture("The roofline", 520.0, bottom + 38.0, &svg)
}
