//! The syncs of ConfigMaps, and what is particular to those of Secrets.

mod adoption;
mod brake;
mod copying;
mod downtime;
mod ownership;
mod rejections;
mod scene;
mod secrets;
mod tenancy;
