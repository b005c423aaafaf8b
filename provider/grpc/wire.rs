//! The bytes of `google.protobuf.Struct`, which is read and written here without a tree of its own.
//!
//! ```proto
//! message Struct { map<string, Value> fields = 1; }
//! message ListValue { repeated Value values = 1; }
//! message Value {
//!   oneof kind {
//!     NullValue null_value = 1; double number_value = 2; string string_value = 3;
//!     bool bool_value = 4; Struct struct_value = 5; ListValue list_value = 6;
//!   }
//! }
//! ```

/// The key of a field: its number, and in the low three bits how it is encoded.
mod key {
    pub const VARINT: u8 = 0;
    pub const FIXED_64: u8 = 1;
    pub const DELIMITED: u8 = 2;
    pub const FIXED_32: u8 = 5;

    /// An entry of a struct, or an element of a list.
    pub const MEMBER: u8 = 1 << 3 | DELIMITED;
    pub const ENTRY_NAME: u8 = 1 << 3 | DELIMITED;
    pub const ENTRY_VALUE: u8 = 2 << 3 | DELIMITED;

    pub const NULL: u8 = 1 << 3 | VARINT;
    pub const NUMBER: u8 = 2 << 3 | FIXED_64;
    pub const STRING: u8 = 3 << 3 | DELIMITED;
    pub const BOOL: u8 = 4 << 3 | VARINT;
    pub const STRUCT: u8 = 5 << 3 | DELIMITED;
    pub const LIST: u8 = 6 << 3 | DELIMITED;
}

/// The most that a key and a length add to what they delimit, in any message that the engine takes.
pub const MAX_PREFIX: usize = 6;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a value is not valid protobuf")]
pub struct Malformed;

/// One level of a value. Those below it are still encoded.
pub enum Kind<'a> {
    Null,
    Bool(bool),
    Number(f64),
    String(&'a str),
    /// See [`entries`].
    Struct(&'a [u8]),
    /// See [`elements`].
    List(&'a [u8]),
}

/// Reads a value. One that has no kind is null.
pub fn kind(mut value: &[u8]) -> Result<Kind<'_>, Malformed> {
    let mut kind = Kind::Null;
    while !value.is_empty() {
        kind = match take_field(&mut value)? {
            (Some(key::NULL), _) => Kind::Null,
            (Some(key::BOOL), mut bytes) => Kind::Bool(take_varint(&mut bytes)? != 0),
            (Some(key::NUMBER), bytes) => {
                Kind::Number(f64::from_le_bytes(bytes.try_into().map_err(|_| Malformed)?))
            }
            (Some(key::STRING), bytes) => Kind::String(text(bytes)?),
            (Some(key::STRUCT), bytes) => Kind::Struct(bytes),
            (Some(key::LIST), bytes) => Kind::List(bytes),
            _ => kind,
        };
    }
    Ok(kind)
}

/// The values of a list.
pub fn elements(mut list: &[u8]) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    std::iter::from_fn(move || {
        while !list.is_empty() {
            match take_field(&mut list) {
                Ok((Some(key::MEMBER), element)) => return Some(Ok(element)),
                Ok(_) => {}
                Err(error) => {
                    list = &[];
                    return Some(Err(error));
                }
            }
        }
        None
    })
}

/// The names and values of a struct.
pub fn entries(fields: &[u8]) -> impl Iterator<Item = Result<(&str, &[u8]), Malformed>> {
    elements(fields).map(|entry| {
        let (mut entry, mut name, mut value) = (entry?, "", &[][..]);
        while !entry.is_empty() {
            match take_field(&mut entry)? {
                (Some(key::ENTRY_NAME), bytes) => name = text(bytes)?,
                (Some(key::ENTRY_VALUE), bytes) => value = bytes,
                _ => {}
            }
        }
        Ok((name, value))
    })
}

fn text(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|_| Malformed)
}

/// Takes one protobuf field off the front of `bytes`, and gives its key and its contents. The key is
/// `None` if it is above 255, which no field of a `Struct` has.
#[inline]
fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<(Option<u8>, &'a [u8]), Malformed> {
    let key = take_varint(bytes)?;
    let length = match (key & 7) as u8 {
        key::VARINT => 1 + bytes.iter().take_while(|byte| **byte >= 0x80).count(),
        key::FIXED_64 => 8,
        key::DELIMITED => usize::try_from(take_varint(bytes)?).map_err(|_| Malformed)?,
        key::FIXED_32 => 4,
        _ => return Err(Malformed),
    };
    Ok((u8::try_from(key).ok(), bytes.split_off(..length).ok_or(Malformed)?))
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(Malformed)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Malformed)
}

/// Writes from the last byte to the first, so that each length is known by the time it is needed.
/// What is written last comes first.
pub struct Writer {
    reversed: Vec<u8>,
}

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { reversed: Vec::with_capacity(bytes) }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.reversed.reverse();
        self.reversed
    }

    pub fn len(&self) -> usize {
        self.reversed.len()
    }

    /// Gives up the room that it has not used.
    pub fn shrink_to_fit(&mut self) {
        self.reversed.shrink_to_fit();
    }

    /// Writes what another writer has.
    pub fn append(&mut self, other: &Self) {
        self.reversed.extend_from_slice(&other.reversed);
    }

    pub fn null(&mut self) {
        self.bytes(&[key::NULL, 0]);
    }

    pub fn bool(&mut self, flag: bool) {
        self.bytes(&[key::BOOL, flag.into()]);
    }

    pub fn number(&mut self, number: f64) {
        self.bytes(&number.to_le_bytes());
        self.bytes(&[key::NUMBER]);
    }

    pub fn string(&mut self, text: &str) {
        self.delimited(key::STRING, |writer| writer.bytes(text.as_bytes()));
    }

    pub fn list<T>(
        &mut self,
        elements: impl IntoIterator<Item = T, IntoIter: DoubleEndedIterator>,
        write: impl Fn(&mut Self, T),
    ) {
        self.delimited(key::LIST, |writer| {
            for element in elements.into_iter().rev() {
                writer.delimited(key::MEMBER, |writer| write(writer, element));
            }
        });
    }

    /// A struct as a value. `entries` calls [`Self::entry`] for each.
    pub fn object(&mut self, entries: impl FnOnce(&mut Self)) {
        self.delimited(key::STRUCT, entries);
    }

    /// A struct is no more than its entries, in any order.
    pub fn entry(&mut self, name: &str, value: impl FnOnce(&mut Self)) {
        self.delimited(key::MEMBER, |writer| {
            writer.delimited(key::ENTRY_VALUE, value);
            writer.delimited(key::ENTRY_NAME, |writer| writer.bytes(name.as_bytes()));
        });
    }

    #[inline]
    fn delimited(&mut self, key: u8, contents: impl FnOnce(&mut Self)) {
        let start = self.len();
        contents(self);
        let length = self.len() - start;
        // A varint has seven bits in each byte, the lowest first, and a flag on all but the last.
        let last = length.checked_ilog2().unwrap_or(0) / 7;
        self.reversed.push((length >> (7 * last)) as u8);
        for index in (0..last).rev() {
            self.reversed.push((length >> (7 * index)) as u8 | 0x80);
        }
        self.reversed.push(key);
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.reversed.extend(bytes.iter().rev());
    }
}
