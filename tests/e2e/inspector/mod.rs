//! The inspector against a real control plane, and its page in headless Chromium.

mod browser;
mod navigation;
mod operator;
mod values;
