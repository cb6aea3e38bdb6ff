//! The tracer as a profiler, for the Pythons that lack `sys.monitoring`.

use std::cell::Cell;
use std::ffi::c_int;

use pyo3::prelude::*;
use pyo3::{ffi, intern};
use warden_changed::Code;

use super::Tracer;
use super::arguments::address;

thread_local! {
    /// False in a call through `sys.setprofile`. Python then copies the frame's `f_locals` back, and
    /// [`super::arguments::variable`] leaves them empty.
    #[cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "it is const"))]
    pub static CAN_READ_FRAME: Cell<bool> = const { Cell::new(true) };
}

/// The events of a `Py_tracefunc`.
const CALL: c_int = 0;
const RETURN: c_int = 3;
const C_CALL: c_int = 4;

/// For `PyEval_SetProfile`, with a [`Tracer`] as its object.
///
/// `sys.setprofile` is slower, and on Python 3.10 it rewrites each frame's locals, which removes a
/// class's own `__class__` attribute.
#[allow(unsafe_code, reason = "Python calls this function from C")]
pub unsafe extern "C" fn profile_function(
    tracer: *mut ffi::PyObject,
    frame: *mut ffi::PyObject,
    event: c_int,
    argument: *mut ffi::PyObject,
) -> c_int {
    if ![CALL, RETURN, C_CALL].contains(&event) {
        return 0;
    }
    // SAFETY: the GIL is held, and the caller keeps the objects alive. Only `argument` can be null.
    unsafe {
        Python::attach_unchecked(|py| {
            let (tracer, frame) = (Borrowed::from_ptr(py, tracer), Borrowed::from_ptr(py, frame));
            let argument = Borrowed::from_ptr_or_opt(py, argument);
            let result =
                tracer.cast_unchecked::<Tracer>().get().profile(&frame, event, argument.as_deref());
            result.map_err(|error| error.restore(py)).map_or(-1, |()| 0)
        })
    }
}

impl Tracer {
    fn profile(
        &self,
        frame: &Bound<PyAny>,
        event: c_int,
        argument: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        let py = frame.py();
        let code = || frame.getattr(intern!(py, "f_code"));
        match (event, argument) {
            (CALL, _) => {
                let code = code()?;
                let first_line = self.state().entries.get(&address(&code)).map(|it| it.first_line);
                let line = || frame.getattr(intern!(py, "f_lineno"))?.extract::<Option<u32>>();
                match first_line {
                    Some(None) => drop(self.start(&code, false)?),
                    Some(first) => drop(self.start(&code, line()? != first)?),
                    None if self.start_new(&code)? => {}
                    None => self.insert(&code, Code::default(), None, None),
                }
            }
            (RETURN, _) => self.leave(&code()?),
            (C_CALL, Some(function)) if self.is_watched(function) => {
                self.contain(py, self.on_builtin.call1(py, (function, &self.disable)))?;
            }
            (C_CALL, Some(method)) => {
                if let Ok(object) = method.getattr(intern!(py, "__self__"))
                    && self.is_watched(object.get_type().as_any())
                {
                    self.contain(py, self.on_builtin.call1(py, (method, object)))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// For a call through `sys.setprofile`.
    pub(super) fn profile_by_name(
        &self,
        frame: &Bound<PyAny>,
        event: &str,
        argument: &Bound<PyAny>,
    ) -> PyResult<()> {
        let events = [("call", CALL), ("return", RETURN), ("c_call", C_CALL)];
        let known = events.iter().find(|(name, _)| *name == event);
        let could_read = CAN_READ_FRAME.replace(false);
        let result = known.map_or(Ok(()), |&(_, event)| self.profile(frame, event, Some(argument)));
        CAN_READ_FRAME.set(could_read);
        result
    }
}
