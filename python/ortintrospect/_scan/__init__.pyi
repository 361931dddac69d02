from .choice import OpChoice as OpChoice, matches_op as matches_op
from .live import (
    LiveLibrary as LiveLibrary,
    find_missing as find_missing,
)
from .options import (
    Example as Example,
    LoadKeywords as LoadKeywords,
    ScanKeywords as ScanKeywords,
    ScanOptions as ScanOptions,
)
from .probing import ExampleValues as ExampleValues
from .progress import ProgressBar as ProgressBar
from .scans import (
    resolve as resolve,
    scan_each as scan_each,
    scan_many as scan_many,
    scan_one as scan_one,
)
from .targets import (
    describe_skipped as describe_skipped,
    distinct_files as distinct_files,
    listed as listed,
    nothing_there as nothing_there,
    on_disk as on_disk,
    package_listings as package_listings,
    walk as walk,
)
