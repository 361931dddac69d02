"""For Linux."""

PROTECT_GAP = "ctypes.CDLL(None).mprotect(ctypes.c_void_p(gap.ctypes.data), room, 0)"
FILLED_SESSION = """\
ctypes.CDLL(None).mallopt(-6, 0x1FF ^ fill)  # M_PERTURB: glibc fills new memory.
    session = new_session()"""
PAGES = "pages = lambda: int(open('/proc/self/statm').read().split()[5])  # of writable memory"
ALONE = """\
with multiprocessing.get_context("fork").Pool(1) as pool:
    expected = pool.apply(alone)"""
