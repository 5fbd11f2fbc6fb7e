//! Findings with a place, in each kind of report.

use super::{CaseReport, CheckReport, Cost, Finding, Kind, Location, Outcome};
use crate::host::params::Params;
use crate::host::verdict::Verdict;

fn at(line: usize, column: usize, text: &str) -> Option<Location> {
    Some(Location { file: "my kernels/é.wgsl".into(), line, column, text: text.into() })
}

fn race() -> Finding {
    let finding = Finding::new(Kind::Mismatch, "two threads {0} [meet](1)").at(at(9, 2, "\ttile[i] = x[i];"));
    Finding { other_location: at(12, 20, "    /*é*/ if (a<b) tile[j] += 1.0; // </pre>\x1b[2J"), ..finding }
}

fn report(findings_of_cases: &[&[Finding]]) -> CheckReport {
    let case = |findings: &&[Finding]| CaseReport {
        name: "scan".into(),
        params: Params::default(),
        swept: Params::default(),
        seed: 0,
        outcome: Outcome::Fault,
        executor: "device",
        weights: Vec::new(),
        verdict: Verdict::Mismatch,
        inputs: Vec::new(),
        findings: findings.to_vec(),
        cost: Cost::default(),
        replay: "gradprobe check 'my kernels/scan.toml' --seed 0".into(),
    };
    CheckReport { cases: findings_of_cases.iter().map(case).collect(), ..CheckReport::default() }
}

#[test]
fn the_terminal_quotes_both_accesses() {
    let expected = r"
    my kernels/é.wgsl:9:2
      9 | tile[i] = x[i];
        | ^
    my kernels/é.wgsl:12:20
      12 | /*é*/ if (a<b) tile[j] += 1.0; // </pre>\u{1b}[2J
         |                ^
";
    let text = report(&[&[race()]]).to_string();
    assert!(text.contains(expected), "{text}");
}

#[test]
fn the_page_quotes_both_accesses_as_text() {
    let page = report(&[&[race()]]).to_html();
    assert!(page.contains("é.wgsl:9:2\n9 | tile[i] = x[i];\n  | ^</pre>") && page.contains("if (a&lt;b) tile[j]"));
    assert_eq!(page.matches("</pre>").count(), 2, "{page}");
}

#[test]
fn a_quote_is_short_and_its_mark_is_under_the_column() {
    let text = format!("{}#{}", "ü ".repeat(200), " é".repeat(200));
    for skipped in (0..=400).step_by(7) {
        let text: String = text.chars().skip(skipped).collect();
        let [_, line, mark] = at(1, 401 - skipped, &text).unwrap().quote();
        assert_eq!(line.chars().nth(mark.len() - 1), Some('#'), "{line}\n{mark}");
        assert!(line.chars().count() < 170 && line.ends_with('…'));
    }
    assert_eq!(at(1, 99, "ab").unwrap().quote()[1..], ["1 | ab", "  |   ^"]);
}

#[cfg(feature = "cli")]
#[test]
fn sarif_has_each_place_once() {
    use serde_json::{Value, json};

    let unplaced = Finding::new(Kind::Unconfirmed, "hm");
    let text = super::sarif::to_sarif(&report(&[&[race(), unplaced], &[race(), race().at(at(3, 1, "")).noted()]]));
    let log: Value = serde_json::from_str(&text).unwrap();
    let (run, results) = (&log["runs"][0], log["runs"][0]["results"].as_array().unwrap());
    let place = |uri, line, column| json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line, "startColumn": column } });
    assert_eq!((&log["version"], &run["columnKind"]), (&json!("2.1.0"), &json!("unicodeCodePoints")));
    assert_eq!(run["tool"]["driver"]["rules"], json!([{ "id": "mismatch" }, { "id": "unconfirmed" }]));
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["level"])), ["error", "warning", "note"]);
    assert_eq!(results[0]["occurrenceCount"], 2);
    assert_eq!(results[0]["locations"][0]["physicalLocation"], place("my%20kernels/%C3%A9.wgsl", 9, 2));
    assert_eq!(results[0]["relatedLocations"][0]["physicalLocation"], place("my%20kernels/%C3%A9.wgsl", 12, 20));
    assert!(results[0]["message"]["text"].as_str().unwrap().starts_with("scan: two threads {{0}} [meet] (1)\n"));
    assert_eq!(results[1]["locations"][0]["physicalLocation"], place("my%20kernels/scan.toml", 1, 1));
}
