//! NodeConfig and NamespaceConfig.

mod disagreement;
mod downtime;
mod enforcement;
mod records;
mod refusals;
mod scene;
mod selection;
mod taints;
