from .examples import Example as Example
from .faults import KernelFault as KernelFault, describe as describe
from .kernel_run import Sample as Sample
from .library_run import op_runners as op_runners, run_library as run_library
from .op_run import OpFuzzer as OpFuzzer, OpRun as OpRun
from .private import PrivateValues as PrivateValues
from .recording import all_with_runs as all_with_runs, as_run as as_run, with_runs as with_runs
from .reproduction import reproduction_script as reproduction_script
