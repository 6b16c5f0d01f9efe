//! The random material of one control plane.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, KeyPair};

const NO_RANDOMNESS: &str = "the system's random number generator failed";

/// The DER that turns a bare P-256 point into a `SubjectPublicKeyInfo` (RFC 5480).
const P256_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// `N` unguessable bytes, in hexadecimal.
pub(super) fn random<const N: usize>() -> String {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect(NO_RANDOMNESS);
    hex::encode(bytes)
}

/// A key pair for ServiceAccount tokens, as PEM.
pub(super) struct SigningKey {
    pub(super) private: String,
    pub(super) public: String,
}

impl SigningKey {
    pub(super) fn generate() -> Self {
        let random = SystemRandom::new();
        let private = EcdsaKeyPair::generate_pkcs8(&P256, &random).expect(NO_RANDOMNESS);
        let pair = EcdsaKeyPair::from_pkcs8(&P256, private.as_ref(), &random).expect("ring reads its own keys");
        let public = [P256_PREFIX, pair.public_key().as_ref()].concat();
        Self { private: pem("PRIVATE KEY", private.as_ref()), public: pem("PUBLIC KEY", &public) }
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}
