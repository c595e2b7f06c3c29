//! Dicts and sets, whose keys are known when compiling.

use std::rc::Rc;

use super::failure::MAX_UNROLLED;
use super::memory::object::{Key, Keys, Kind, Object, Record, Ref, Sort};
use super::{Flow, Machine, raise, refuse};
use crate::diagnostic::recurse;
use crate::ir::Value;
use crate::kernels::DType;

const ONLY_CONSTANTS: &str = "a key of a dict or an item of a set must be known when compiling";
const USE_AN_ARRAY: &str = "index an array or a list with it instead";

impl Machine<'_> {
    pub(super) fn new_entries(&mut self, sort: Sort) -> Object {
        self.make(sort, Object::record(Kind::Entries(Rc::default()), []))
    }

    pub(super) fn new_dict(&mut self, entries: Vec<(Object, Object)>) -> Flow<Object> {
        let dict = self.new_entries(Sort::Dict);
        let Object::Ref(held) = &dict else { unreachable!("it is a dict") };
        entries.iter().try_for_each(|(key, value)| self.put_entry(held, key, value))?;
        Ok(dict)
    }

    pub(super) fn entries(&mut self, dict: &Ref) -> Flow<Rc<Record>> {
        match self.content(dict)? {
            Object::Record(record) if matches!(record.kind, Kind::Entries(_)) => Ok(record),
            _ => raise("TypeError", "this is not a dict"),
        }
    }

    pub(super) fn key(&mut self, object: &Object) -> Flow<Key> {
        let object = self.exactly_known(object)?;
        Ok(match (&object, object.parts()) {
            (Object::None, _) => Key::None,
            (Object::Str(text), _) => Key::Str(text.clone()),
            (Object::DType(dtype), _) => Key::DType(*dtype),
            (Object::Number(it), _) if let Some(exact) = self.exact(it.value) => Key::Int(exact),
            (Object::Number(it), _) => match self
                .b
                .known_number(it.value)
                .filter(|_| self.b.dtype(it.value) != DType::Complex128)
            {
                Some(x) if x.fract() == 0.0 && x.abs() < 1e38 => Key::Int(x as i128),
                Some(x) => Key::Float(x.to_bits()),
                None => return self.varying_key(&[it.value]),
            },
            (_, Some((Kind::Tuple(_), items))) => {
                Key::Tuple(recurse(|| items.iter().map(|it| self.key(it)).collect::<Flow<_>>())?)
            }
            (_, Some((Kind::Text(_), [Object::Tensor(_), ..]))) => {
                let (_, values) = self.text_of(&object)?;
                return self.varying_key(&values);
            }
            (Object::Space(space), _) => Key::Address(Rc::as_ptr(&space.0) as usize),
            (_, Some((&Kind::Function(number, _), []))) => {
                Key::Address(std::ptr::from_ref(self.codes[number]) as usize)
            }
            (Object::Ref(it), _) if self.heap.identity(it.handle.id).is_atom => {
                match self.find_attribute(&object, "_int_")? {
                    Some(value) => self.key(&value)?,
                    None => Key::Address(Rc::as_ptr(&it.handle) as usize),
                }
            }
            (Object::Ref(Ref { sort: Sort::Array(..) | Sort::List | Sort::Dict, .. }), _) => {
                return raise("TypeError", format!("{} is not hashable", self.describe(&object)?));
            }
            _ => {
                return refuse(
                    format!("{} cannot be a key", self.describe(&object)?),
                    "use a name or a number for it",
                );
            }
        })
    }

    fn varying_key(&mut self, values: &[Value]) -> Flow<Key> {
        values.iter().for_each(|&value| self.wish_constant(value, MAX_UNROLLED));
        self.needs_constant(values[0], ONLY_CONSTANTS, USE_AN_ARRAY)
    }

    /// The position of `key` among the entries.
    pub(super) fn find_entry(&mut self, dict: &Ref, key: &Object) -> Flow<Option<usize>> {
        let (key, entries) = (self.key(key)?, self.entries(dict)?);
        Ok(keys(&entries).get_index_of(&key))
    }

    pub(super) fn put_entry(&mut self, dict: &Ref, key: &Object, value: &Object) -> Flow<()> {
        let (hashed, key) = (self.key(key)?, self.exactly_known(key)?);
        let at = self.find_entry(dict, &key)?;
        if let (Some(at), Object::Ref(new)) = (at, value)
            && matches!(&self.entries(dict)?.items[2 * at + 1], Object::Ref(old) if old.is_same(new))
        {
            return Ok(());
        }
        self.change_entries(dict, |keys, items| match at {
            Some(at) => items[2 * at + 1] = value.clone(),
            None => {
                Rc::make_mut(keys).insert(hashed);
                items.extend([key, value.clone()]);
            }
        })
    }

    pub(super) fn remove_entry(&mut self, dict: &Ref, key: &Object) -> Flow<()> {
        let Some(at) = self.find_entry(dict, key)? else { return Ok(()) };
        self.change_entries(dict, |keys, items| {
            Rc::make_mut(keys).shift_remove_index(at);
            items.drain(2 * at..2 * at + 2);
        })
    }

    fn change_entries(
        &mut self,
        dict: &Ref,
        change: impl FnOnce(&mut Rc<Keys>, &mut Vec<Object>),
    ) -> Flow<()> {
        self.change(dict, |content| {
            if let Object::Record(record) = content
                && let Record { kind: Kind::Entries(keys), items } = Rc::make_mut(record)
            {
                change(keys, items);
            }
        })
    }

    /// The arguments that `**dict` stands for.
    pub(super) fn keywords_in(&mut self, dict: &Object) -> Flow<Vec<(Rc<str>, Object)>> {
        let dict = match self.known(dict)? {
            Object::Ref(dict @ Ref { sort: Sort::Dict, .. }) => dict,
            Object::Foreign(name) => return super::call::lacks(&name),
            _ => return refuse("`**` takes only a dict", "convert it with `dict(...)`"),
        };
        let keyword = |pair: &[Object]| match pair {
            [Object::Str(name), value] => Ok((name.clone(), value.clone())),
            _ => raise("TypeError", "keywords must be strings"),
        };
        self.entries(&dict)?.items.chunks(2).map(keyword).collect()
    }
}

fn keys(entries: &Record) -> &Keys {
    let Kind::Entries(keys) = &entries.kind else { unreachable!("they are entries") };
    keys
}
