//! The checksum in stored files.

/// 64-bit FNV-1a. It detects accidental differences, and is no defence against forgery.
pub fn compute_checksum(bytes: impl AsRef<[u8]>) -> String {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for &byte in bytes.as_ref() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    format!("{hash:016x}")
}
