"""For Windows."""

PROTECT_GAP = """\
address, before = ctypes.c_void_p(gap.ctypes.data), ctypes.c_ulong()
    ctypes.windll.kernel32.VirtualProtect(address, ctypes.c_size_t(room), 1, ctypes.byref(before))"""
FILLED_SESSION = """\
def fill_heap():  # Freed memory keeps its content, so new memory is likely to hold the fill.
        crt, sizes = ctypes.CDLL("ucrtbase"), [*range(16, 8192, 16)] * 32
        crt.malloc.restype = ctypes.c_void_p
        for block in [ctypes.memset(crt.malloc(size), fill, size) for size in sizes]:
            crt.free(ctypes.c_void_p(block))
    fill_heap()
    session = new_session()
    fill_heap()"""
PAGES = """\
def pages():  # of private memory
    counters = (ctypes.c_size_t * 9)()
    ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
    return counters[7] // 4096"""
ALONE = """\
if sys.argv[1:]:  # Run this from a file: it starts itself again, to make the call alone.
    sys.exit(pickle.dump(alone(), open(sys.argv[1], "wb")))
subprocess.run([sys.executable, __file__, __file__ + ".alone"], check=True)
expected = pickle.load(open(__file__ + ".alone", "rb"))"""
