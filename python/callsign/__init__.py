"""Call functions on other machines by name. Only data is sent: nothing is pickled."""

from . import _core, _notebook
from ._actors import Actor
from ._calls import Stream
from ._cluster import Cluster, FunctionInfo, WorkerInfo
from ._context import Context, context
from ._core import Ref
from ._errors import (
    BadFile,
    BadMessage,
    BadOption,
    BuildMismatch,
    Cancelled,
    Error,
    LimitExceeded,
    NotData,
    ObjectLost,
    SignatureMismatch,
    StructureMismatch,
    TaskCrashed,
    TaskFailed,
    TaskTimeout,
    Unauthorized,
    UnknownFunction,
    Unreachable,
    WorkerLost,
)
from ._files import load, save
from ._future import Future, TaskRecord
from ._jobs import Job, JobStatus
from ._launch import Kubernetes, Slurm, Ssh
from ._notebook import load_ipython_extension
from ._rebuild import rebuild
from ._registry import actor, function
from ._study import Study, Trial
from ._types import register_type

__version__: str = _core.version

__all__ = [
    "Actor",
    "BadFile",
    "BadMessage",
    "BadOption",
    "BuildMismatch",
    "Cancelled",
    "Cluster",
    "Context",
    "Error",
    "FunctionInfo",
    "Future",
    "Job",
    "JobStatus",
    "Kubernetes",
    "LimitExceeded",
    "NotData",
    "ObjectLost",
    "Ref",
    "SignatureMismatch",
    "Slurm",
    "Ssh",
    "Stream",
    "StructureMismatch",
    "Study",
    "TaskCrashed",
    "TaskFailed",
    "TaskRecord",
    "TaskTimeout",
    "Trial",
    "Unauthorized",
    "UnknownFunction",
    "Unreachable",
    "WorkerInfo",
    "WorkerLost",
    "actor",
    "context",
    "function",
    "load",
    "load_ipython_extension",
    "rebuild",
    "register_type",
    "save",
]

# So that tracebacks and help show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__

_notebook.register_if_running()
