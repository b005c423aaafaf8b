//! A real control plane and the real Pulumi engine, on loopback.
