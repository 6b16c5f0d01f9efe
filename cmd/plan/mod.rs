//! `trimtab plan`.

#[allow(dead_code, unused_imports)]
mod input;
