//! What one study found, as Markdown.

use std::fmt;

pub struct Section {
    title: &'static str,
    header: Vec<&'static str>,
    rows: Vec<Vec<String>>,
    /// The single cases that went wrong, whether or not they cost a target.
    pub incidents: Vec<String>,
    /// Each target, and whether it is met.
    targets: Vec<(String, bool)>,
}

impl Section {
    pub fn new(title: &'static str, header: &[&'static str]) -> Self {
        Self { title, header: header.into(), rows: Vec::new(), incidents: Vec::new(), targets: Vec::new() }
    }

    pub fn row(&mut self, cells: &[&dyn fmt::Display]) {
        self.rows.push(cells.iter().map(ToString::to_string).collect());
    }

    pub fn target(&mut self, text: impl Into<String>, met: bool) {
        self.targets.push((text.into(), met));
    }

    pub fn meets_targets(&self) -> bool {
        self.targets.iter().all(|(_, met)| *met)
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "## {}\n\n| {} |\n|{}", self.title, self.header.join(" | "), "---|".repeat(self.header.len()))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))?;
        let targets = self.targets.iter().map(|(text, met)| format!("{}: {text}", if *met { "met" } else { "MISSED" }));
        let notes: Vec<String> = targets.chain(self.incidents.iter().cloned()).collect();
        if notes.is_empty() { Ok(()) } else { writeln!(f, "\n- {}", notes.join("\n- ")) }
    }
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("none".into(), |share| format!("{:.2}%", 100.0 * share))
}
