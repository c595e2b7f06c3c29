//! Instances that NumPy takes as arrays: those with `__array__`, among them the subclasses of `ndarray`.
//! The library's functions never see one. A call that has one goes to `_dispatch`, which knows what each does with it.

use super::call::Arguments;
use super::memory::object::{Kind, Object, Ref, Sort, Space};
use super::{Flow, Machine};

pub(super) const ARRAY_LIKES: &str = "numpy._likes";
/// How deep in lists one is looked for.
const MAX_DEPTH: usize = 8;

impl Machine<'_> {
    /// Whether a call of the function `name` of `module` is one for `_dispatch`.
    pub(super) fn needs_dispatch(
        &mut self,
        module: &Space,
        name: &str,
        arguments: &Arguments,
    ) -> Flow<bool> {
        // A method that is a lambda only calls a function.
        let is_public = name.starts_with(char::is_alphabetic) && name != "lambda"
            || matches!(name, "__call__" | "__getitem__");
        let is_numeric = module.name.starts_with("numpy") || module.name.starts_with("scipy");
        let takes_them = matches!(&*module.name, ARRAY_LIKES | "numpy.ma");
        if module.library.is_none() || !is_public || !is_numeric || takes_them {
            return Ok(false);
        }
        let mut classes = Vec::new();
        arguments.all().for_each(|it| self.classes_within(it, 0, &mut classes));
        for class in classes {
            if self.inherited(&class, "__array__")?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn classes_within(&self, object: &Object, depth: usize, classes: &mut Vec<Space>) {
        object.any(&mut |it| {
            match it {
                Object::Ref(Ref { sort: Sort::Instance(class), .. })
                    if !classes.contains(class) =>
                {
                    classes.push(class.clone())
                }
                Object::Ref(Ref { sort: Sort::List, handle, .. })
                    if depth < MAX_DEPTH && !handle.is_hole() =>
                {
                    self.classes_within(&self.heap.cell(handle.id).content, depth + 1, classes)
                }
                Object::Rows(rows) => self.classes_within(&rows.item.root, depth + 1, classes),
                _ => {}
            }
            false
        });
    }

    pub(super) fn dispatch_call(
        &mut self,
        function: &Object,
        arguments: Arguments,
    ) -> Flow<Object> {
        let dispatch = self.global(ARRAY_LIKES, "_dispatch")?;
        if !arguments.all().any(|it| matches!(it, Object::Either(_))) {
            return self.call(&dispatch, arguments.after(function.clone()));
        }
        // On a path without the instance, `_dispatch` would pass the union on, and get it again.
        self.decide(&mut |this| {
            let mut known = arguments.clone();
            let keywords = known.keywords.iter_mut().map(|it| &mut it.1);
            for argument in known.positional.iter_mut().chain(keywords) {
                if let Object::Either(_) = argument {
                    *argument = this.known(argument)?;
                }
            }
            this.call(function, known)
        })
    }

    /// The plain array in an instance of a subclass of `ndarray`, or else `object`.
    pub(super) fn elements_of(&mut self, object: &Object) -> Flow<Object> {
        let object = self.known(object)?;
        if let Object::Ref(Ref { sort: Sort::Instance(_), .. }) = object
            && let Some(method) = self.special(&object, "_elements_")?
        {
            return self.call(&method, Arguments::default());
        }
        Ok(object)
    }

    /// What the entry gives for `object`.
    pub(super) fn as_result(&mut self, object: &Object) -> Flow<Object> {
        let object = self.facts.narrow(&mut self.b, object)?;
        if let Object::Ref(Ref { sort: Sort::Instance(_), .. }) = object
            && let Some(method) = self.special(&object, "_result_")?
        {
            return self.call(&method, Arguments::default());
        }
        Ok(object)
    }

    /// Whether NumPy makes an array of objects of it, to judge by the first thing in its nested sequences.
    pub(super) fn holds_objects(&mut self, object: &Object) -> Flow<bool> {
        let object = &self.known(object)?;
        let mut first = object;
        for _ in 0..MAX_DEPTH {
            first = match (first, first.parts()) {
                (Object::Ref(Ref { sort: Sort::List, handle, steps }), _)
                    if steps.is_empty() && !handle.is_hole() =>
                {
                    &self.heap.cell(handle.id).content
                }
                (Object::Rows(rows), _) => &rows.item.root,
                (_, Some((Kind::List | Kind::Tuple(_), [item, ..]))) => item,
                _ => break,
            };
        }
        Ok(match first.clone() {
            Object::None => *object != Object::None,
            Object::Ref(Ref { sort: Sort::Instance(class), .. })
                if class.lineage().all(|it| it.library.is_none()) =>
            {
                (object.as_tuple().is_some() || object.is_list())
                    && self.inherited(&class, "__getitem__")?.is_none()
            }
            other => matches!(other.parts(), Some((Kind::Function(..) | Kind::Method, _))),
        })
    }
}
