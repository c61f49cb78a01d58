//! Describes a function's parameters as JSON at compile time. Python reads the text out of LLVM's IR, so the
//! types that it checks calls against are the ones that rustc resolved.

pub const CAPACITY: usize = 8192;
type Field = (&'static str, usize, Layout);

pub enum Layout {
    Scalar(&'static str),
    Array(&'static Layout, usize),
    Record(&'static str, usize, usize, &'static [Field]),
}

impl Layout {
    pub const fn record<T>(name: &'static str, fields: &'static [Field]) -> Self {
        assert!(align_of::<T>() <= 8, "a Plain struct is aligned to at most 8 bytes");
        Self::Record(name, size_of::<T>(), align_of::<T>(), fields)
    }
}

/// `kind` is one of those in `_signature.py`, which also says what its numbers mean.
pub struct Description {
    pub kind: &'static str,
    pub item: Layout,
    pub numbers: &'static [usize],
}

pub struct List(pub Option<(&'static Description, &'static List)>);

/// `[[kind, item, numbers], ...]`, padded with zeros.
pub const fn write(mut list: &List) -> [u8; CAPACITY] {
    let mut json = Json { bytes: [0; CAPACITY], length: 0 };
    json.push("[");
    while let Some((parameter, rest)) = list.0 {
        json.open(parameter.kind).layout(&parameter.item).item("[");
        let mut k = 0;
        while k < parameter.numbers.len() {
            json.number(parameter.numbers[k]);
            k += 1;
        }
        json.push("]]");
        list = rest;
    }
    json.push("]").bytes
}

struct Json {
    bytes: [u8; CAPACITY],
    length: usize,
}

impl Json {
    const fn push(&mut self, text: &str) -> &mut Self {
        assert!(self.length + text.len() < CAPACITY, "the parameters' types are too large to describe");
        let room = self.bytes.split_at_mut(self.length).1;
        room.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
        self.length += text.len();
        self
    }

    /// Starts an item of the innermost list.
    const fn item(&mut self, text: &str) -> &mut Self {
        if self.bytes[self.length - 1] != b'[' {
            self.push(",");
        }
        self.push(text)
    }

    const fn open(&mut self, name: &str) -> &mut Self {
        self.item("[\"").push(name).push("\"")
    }

    const fn number(&mut self, value: usize) -> &mut Self {
        if value >= 10 {
            self.number(value / 10);
        } else {
            self.item("");
        }
        self.push(["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"][value % 10])
    }

    const fn layout(&mut self, layout: &Layout) -> &mut Self {
        match *layout {
            Layout::Scalar(dtype) => self.item("\"").push(dtype).push("\""),
            Layout::Array(item, length) => self.item("[").layout(item).number(length).push("]"),
            Layout::Record(name, size, alignment, fields) => {
                self.open(name).number(size).number(alignment);
                let mut k = 0;
                while k < fields.len() {
                    self.open(fields[k].0).number(fields[k].1).layout(&fields[k].2).push("]");
                    k += 1;
                }
                self.push("]")
            }
        }
    }
}
