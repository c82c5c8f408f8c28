"""libspectrad through ctypes: spectrad.h as a program compiled against it sees it."""

import ctypes as c
import functools

import numpy as np

from .sandbox import BINARY

CODES = ["ok", "invalid", "unsupported", "not_found", "limit", "host_memory", "device_memory",
         "device_lost", "timeout", "self_check", "system"]
BACKENDS = ["auto", "vulkan", "cpu"]
FORMATS = ["f32", "s16", "s24", "s32"]
WINDOWS = ["hann", "hamming", "blackman", "blackmanharris", "nuttall", "flattop", "rect", "kaiser",
           "tukey"]
SELECTIONS = ["all", "list", "mix", "side"]
UNITS = ["dbfs", "psd", "amplitude", "complex", "power", "cross"]
CROSS = np.dtype([("xx", np.float32), ("yy", np.float32), ("xy", np.complex64)])
BAND_RULES = ["max", "mean", "total", "weighted"]
ALWAYS_VKFFT = 1
RESTART, FLUSH = 1, 2
FOREVER = 2**64 - 1

pointer, size, u32, u64, f64 = c.c_void_p, c.c_size_t, c.c_uint32, c.c_uint64, c.c_double


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


def sized(kind, /, **values):
    return kind(size=c.sizeof(kind), **values)


Error = struct(code=u32, message=c.c_char * 1020)
DeviceInfo = struct(size=size, name=c.c_char_p, driver=c.c_char_p, memory_bytes=u64, backend=u32,
                    index=u32, software=c.c_bool)
ContextParams = struct(size=size, device=c.c_char_p, budget=pointer, cache_load=pointer,
                       cache_store=pointer, cache_user=pointer, backend=u32, flags=u32)
BufferParams = struct(size=size, bytes=size, memory=u32, flags=u32)
Band = struct(first_bin=u32, bin_count=u32, first_share=c.c_float, last_share=c.c_float)
PowerGain = c.CFUNCTYPE(f64, pointer, f64)
Reassignment = struct(size=size, band_count=u32, flags=u32, low_hz=f64, high_hz=f64, corner_hz=f64,
                      power_gain=PowerGain, user=pointer)
StftParams = struct(size=size, rate_hz=f64, sample_format=u32, channel_count=u32,
                    channel_list=c.POINTER(u32), channel_list_length=u32, select=u32, window=u32,
                    window_size=u32, window_parameter=f64, hop_samples=u64, fft_size=u32, unit=u32,
                    group_frames=u64, merge=u32, encoding=u32, floor_db=f64, ceiling_db=f64,
                    expected_frames=u64, power_gains=c.POINTER(c.c_float), average_frames=f64,
                    bands=c.POINTER(Band), band_count=u32, band_rule=u32, first_bin=u32,
                    bin_count=u32, channel_gains=c.POINTER(c.c_float),
                    band_weights=c.POINTER(c.c_float), reassignment=c.POINTER(Reassignment))
StftInfo = struct(size=size, transform=c.c_char_p, frame_bytes=size, channels=u32, bins=u32)
StftWork = struct(size=size, stft=pointer, input=pointer, input_offset=size, input_stride=size,
                  output=pointer, output_offset=size, frame_count=u32, flags=u32)

PlanInfo = struct(size=size, input_bytes=size, output_bytes=size, operand_bytes=size,
                  output_width=u32, output_height=u32, first_input_row=u32, input_rows=u32)
PlanWork = struct(size=size, plan=pointer, input=pointer, operand=pointer, output=pointer,
                  input_offset=size, operand_offset=size, output_offset=size)
PICTURE = {"size": size, "width": u32, "height": u32, "planes": u32}
PLAN_PARAMS = {
    "fft": struct(size=size, batch=u64, dimensions=u32, lengths=u32 * 3, kind=u32, norm=u32,
                  precision=u32, flags=u32),
    "view": struct(**PICTURE, view=u32, white=c.c_float, flags=u32),
    "dct": struct(**PICTURE, block=u32, flags=u32, reserved=u32),
    "resample": struct(**PICTURE, output_width=u32, output_height=u32, filter=u32, white=c.c_float,
                       flags=u32, first_output_row=u32, output_rows=u32),
    "convolve": struct(**PICTURE, kernel_width=u32, kernel_height=u32, mode=u32, edge=u32,
                       flags=u32),
    "filter": struct(**PICTURE, flags=u32, lowpass=f64, highpass=f64, order=f64),
}
PLAN_WORDS = {
    "kind": ["fft", "ifft", "rfft", "irfft"],
    "norm": ["backward", "ortho", "forward"],
    "view": ["magnitude", "phase", "real"],
    "filter": ["lanczos", "bicubic", "bilinear", "box", "mitchell", "nearest"],
    "mode": ["same", "full", "valid"],
    "edge": ["reflect", "zero", "wrap"],
}

LIBRARY = BINARY.parent / "daemon" / "engine" / "libspectrad.so"


class LibraryError(Exception):
    def __init__(self, error):
        super().__init__(error.message.decode())
        self.code = CODES[error.code]


@functools.lru_cache(maxsize=None)
def load():
    return c.CDLL(str(LIBRARY))


def ask(name, returns, *arguments):
    """Calls a function that cannot fail."""
    function = load()[f"spectrad_{name}"]
    function.restype = returns
    return function(*arguments)


def call(name, *arguments, returns=c.c_bool):
    error = Error()
    result = ask(name, returns, *arguments, c.byref(error))
    if not result:
        raise LibraryError(error)
    return result


def address(array):
    return pointer(array.ctypes.data)


class Handle:
    """Closing one first closes what was made from it."""

    kind = ""

    def __init__(self, parent, *arguments, constructor="create"):
        self.handle = pointer(call(f"{self.kind}_{constructor}", *arguments, returns=pointer))
        self.children = []
        if parent:
            parent.children.append(self)

    def close(self):
        while self.children:
            self.children.pop().close()
        ask(f"{self.kind}_destroy", None, c.byref(self.handle))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Budget(Handle):
    kind = "budget"

    def __init__(self, limit_bytes):
        super().__init__(None, u64(limit_bytes))

    @property
    def used(self):
        return ask("budget_used", u64, self.handle)


class Context(Handle):
    kind = "context"

    def __init__(self, backend="auto", device=None, budget=None, **fields):
        params = sized(ContextParams, backend=BACKENDS.index(backend),
                       device=device and device.encode(), budget=budget and budget.handle, **fields)
        super().__init__(None, c.byref(params))
        self.device = ask("context_device", c.POINTER(DeviceInfo), self.handle).contents

    @property
    def dropped_plans(self):
        return ask("context_dropped_plans", u64, self.handle)


class Buffer(Handle):
    kind = "buffer"

    def __init__(self, context, length, on_device=False):
        params = sized(BufferParams, bytes=length, memory=on_device)
        super().__init__(context, context.handle, c.byref(params))
        self.length = length

    @classmethod
    def holding(cls, context, data, on_device=False):
        data = np.frombuffer(data, np.uint8)
        buffer = cls(context, len(data), on_device)
        buffer.write(data)
        return buffer

    def write(self, array, offset=0):
        call("buffer_write", self.handle, size(offset), address(array), size(array.nbytes))

    def read(self, offset=0, length=None):
        data = np.empty(self.length - offset if length is None else length, np.uint8)
        call("buffer_read", self.handle, size(offset), address(data), size(data.nbytes))
        return data


def stft_params(rate=48000, channels=1, sample_format="f32", select="all", window="hann",
                hop=0, unit="dbfs", group=0, merge="max", encoding="f32", floor=0, ceiling=0,
                **fields):
    """Takes options under the daemon's names, in samples."""
    window, _, parameter = window.partition(":")
    for name in {"power_gains", "channel_gains", "band_weights"} & fields.keys():
        fields[name] = np.ctypeslib.as_ctypes(np.asarray(fields[name], "f4"))
    if "bands" in fields:
        bands = [Band(*band) for band in fields["bands"]]
        fields.update(bands=(Band * len(bands))(*bands), band_count=len(bands),
                      band_rule=BAND_RULES.index(fields.get("band_rule", "max")))
    if "reassign" in fields:
        members = dict(fields.pop("reassign"))
        if gain := members.pop("gain", None):
            members["power_gain"] = PowerGain(lambda _, hz: gain(hz))
        fields["reassignment"] = c.pointer(sized(Reassignment, **members))
    if select not in SELECTIONS:
        listed = [int(channel) - 1 for channel in select.split(",")]
        fields.update(channel_list=(u32 * len(listed))(*listed), channel_list_length=len(listed))
        select = "list"
    return sized(StftParams, rate_hz=rate, channel_count=channels, select=SELECTIONS.index(select),
                 sample_format=FORMATS.index(sample_format), window=WINDOWS.index(window),
                 window_parameter=float(parameter or 0), hop_samples=hop, unit=UNITS.index(unit),
                 group_frames=group, merge=merge == "mean", encoding=encoding == "u8",
                 floor_db=floor, ceiling_db=ceiling, **fields)


class Stft(Handle):
    kind = "stft"

    def __init__(self, context, params=None, **options):
        self.params = params or stft_params(**options)
        super().__init__(context, context.handle, c.byref(self.params))
        self.info = ask("stft_describe", c.POINTER(StftInfo), self.handle).contents

    def decode(self, data):
        """Output bytes as values, shaped (frames, channels, bins)."""
        value_bytes = self.info.frame_bytes // (self.info.channels * self.info.bins)
        kind = {1: np.uint8, 4: np.float32, 8: np.complex64, 16: CROSS}[value_bytes]
        return data.view(kind).reshape(-1, self.info.channels, self.info.bins)

    def run(self, data, sample_count):
        frames = ask("stft_output_frames", u64, self.handle, u64(sample_count))
        output = np.full(frames * self.info.frame_bytes, 0xFF, np.uint8)  # NaN where unwritten.
        call("stft_run", self.handle, address(np.frombuffer(data, np.uint8)), u64(sample_count),
             address(output), size(output.nbytes))
        return self.decode(output)


class Plan(Handle):
    kind = "plan"

    def __init__(self, context, operation, shape=None, **fields):
        """`shape` is a picture's (planes, height, width)."""
        fields.update(zip(("planes", "height", "width"), shape or ()))
        for name in fields.keys() & PLAN_WORDS.keys():
            fields[name] = PLAN_WORDS[name].index(fields[name])
        params = sized(PLAN_PARAMS[operation], **fields)
        super().__init__(context, context.handle, c.byref(params), constructor=operation)
        self.context = context
        self.info = ask("plan_describe", c.POINTER(PlanInfo), self.handle).contents

    def run(self, array, operand=None, dtype=np.float32, offset=0):
        """The result, shaped (planes, height, width). Each buffer has a margin of `offset`."""
        margin = b"\xff" * offset
        assert array.nbytes == self.info.input_bytes
        contents = [array.tobytes(), b"\xff" * self.info.output_bytes]
        contents += [] if operand is None else [operand.tobytes()]
        with Batch(self.context) as batch:
            buffers = [Buffer.holding(self.context, margin + data + margin) for data in contents]
            batch.add_plan(self, *buffers, input_offset=offset, output_offset=offset,
                           operand_offset=offset)
            batch.run()
        source, target = (buffer.read() for buffer in buffers[:2])
        for buffer in buffers:
            buffer.close()
        assert source.tobytes() == margin + contents[0] + margin, "the input was changed"
        end = len(target) - offset
        assert target[:offset].tobytes() == target[end:].tobytes() == margin
        shape = (-1, self.info.output_height, self.info.output_width)
        return target[offset:end].view(dtype).reshape(shape)


class Batch(Handle):
    kind = "batch"

    def __init__(self, context):
        super().__init__(context, context.handle)

    def add(self, stft, source, target, frame_count, **fields):
        """Returns the number of frames that the work will write."""
        work = sized(StftWork, stft=stft.handle, input=source.handle, output=target.handle,
                     frame_count=frame_count, **fields)
        written = u32()
        call("batch_add_stft", self.handle, c.byref(work), c.byref(written))
        return written.value

    def add_plan(self, plan, source, target, operand=None, **fields):
        work = sized(PlanWork, plan=plan.handle, input=source.handle, output=target.handle,
                     operand=operand and operand.handle, **fields)
        call("batch_add_plan", self.handle, c.byref(work))

    def submit(self):
        call("batch_submit", self.handle)

    def collect(self, timeout_ns=FOREVER):
        """Returns the seconds spent computing."""
        call("batch_collect", self.handle, u64(timeout_ns))
        return ask("batch_compute_ns", u64, self.handle) / 1e9

    def run(self):
        self.submit()
        return self.collect()
