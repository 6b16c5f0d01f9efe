//! Figures, one to a line.

use std::fmt::Display;

pub(crate) fn figure(what: &str, value: impl Display) {
    println!("  {what:<48} {:>12}", value.to_string());
}

pub(crate) fn against(what: &str, value: impl Display, target: impl Display, met: bool) {
    println!("  {what:<48} {:>12}   target {target}: {}", value.to_string(), if met { "met" } else { "MISSED" });
}
