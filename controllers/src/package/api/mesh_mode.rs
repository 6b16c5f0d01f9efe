//! The two ways in which a namespace can join the mesh.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a namespace's pods join the Istio mesh: sidecar or ambient.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MeshMode {
    /// Each pod gets a proxy container.
    #[default]
    Sidecar,
    /// A proxy on the Node serves its pods.
    Ambient,
}

impl fmt::Display for MeshMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sidecar => "sidecar",
            Self::Ambient => "ambient",
        })
    }
}

impl FromStr for MeshMode {
    type Err = UnknownMeshMode;

    fn from_str(name: &str) -> Result<Self, UnknownMeshMode> {
        match name {
            "sidecar" => Ok(Self::Sidecar),
            "ambient" => Ok(Self::Ambient),
            _ => Err(UnknownMeshMode(name.into())),
        }
    }
}

/// A name that no [`MeshMode`] has.
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no mesh mode {0:?}; choose sidecar or ambient")]
pub struct UnknownMeshMode(String);
