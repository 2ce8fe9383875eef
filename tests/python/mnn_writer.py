"""Writes small .mnn files, including those that MNN's converter cannot make."""

import struct
from dataclasses import dataclass

import numpy as np

NCHW, NHWC, NC4HW4 = 0, 1, 2

# By table: its tag as a parameter, and its fields in slot order. A field is an int32 or a list of
# them, unless its value is a table or text, or its name ends with the letter of a NumPy type.
SCHEMA = {
    "Net": (0, "bizCode describe - ops outputName - source:b tensorName - usage:b subgraphs"),
    "Op": (0, "inputs tag:B parameter name outputs type defaultFormat:b"),
    "SubGraph": (0, "name inputs outputs tensors nodes"),
    "Describe": (0, "blob index"),
    "View": (0, "offset stride"),
    "Command": (0, "op steps size indexes view fuse iterIndexes"),
    "Attribute": (0, "- i - key - - - list"),
    "ListValue": (0, "- i"),
    "StringVec": (0, "data"),
    "Common": (
        0,
        "padX padY kernelX kernelY strideX strideY dilateX dilateY padMode:b group outputCount "
        "inputCount relu:b relu6:b pads outPads hasOutputShape:b",
    ),
    "Quantised": (
        0,
        "buffer:B alpha:f type - quantScale:f scaleIn:f scaleOut:f bits aMin readType "
        "hasScaleInt:b shapeInt32:b weightSize index",
    ),
    "ArgMax": (2, "outMaxVal topK axis"),
    "Axis": (4, "axis"),
    "BinaryOp": (6, "opType - activationType"),
    "Blob": (7, "dims dataFormat:b dataType uint8s:B int8s:b int32s - float32s:f - external:q"),
    "CastParam": (8, "- dstT"),
    "Convolution2D": (9, "common weight:f bias:f quanParameter symmetricQuan - external:q"),
    "Eltwise": (14, "type:b coeff:f"),
    "ExpandDims": (15, "- - axis"),
    "Flatten": (17, "axis endAxis"),
    "Input": (21, "dims dtype dformat:b"),
    "Interp": (22, "widthScale:f heightScale:f width height resizeType corners:b halfPixel:b"),
    "MatMul": (25, "- transposeA:b transposeB:b"),
    "PackParam": (28, "- axis"),
    "Permute": (29, "dims"),
    "Pool": (
        31,
        "padX padY isGlobal:b kernelX kernelY strideX strideY type:b padType:b - ceilModel:b pads "
        "countType:b",
    ),
    "PRelu": (32, "slopeCount slope:f"),
    "ReductionParam": (50, "operation:b dim - keepDims:b"),
    "Relu6": (52, "minValue:f maxValue:f"),
    "Reshape": (55, "dims dimType:b"),
    "Resize": (56, "xScale:f yScale:f"),
    "Scale": (58, "channels scaleData:f biasData:f"),
    "Slice": (61, "axis slicePoints sourceType:b"),
    "StridedSliceParam": (65, "- - beginMask endMask ellipsisMask newAxisMask shrinkAxisMask"),
    "TensorConvertInfo": (66, "source:b dest:b"),
    "UnaryOp": (70, "opType"),
    "BatchMatMulParam": (73, "adjX:b adjY:b"),
    "Int8": (74, "weight:b bias scale:f tensorScale:f - - zeroPoint:b outputZeroPoint:b"),
    "DepthSpaceParam": (75, "blockSize mode:b"),
    "Extra": (78, "type engine - attr"),
    "Pool3D": (79, "strides kernels pads type:b padType:b"),
    "OneHotParam": (83, "dType axis"),
    "PadParam": (84, "mode:b"),
    "WhileParam": (85, "cond body inputAliases outputAliases updateAliases"),
    "IfParam": (86, "then otherwise inputAliases outputAliases"),
    "LayerNorm": (88, "axis epsilon:f gamma:f beta:f group - useRMSNorm:b"),
    "TensorArray": (89, "dynamic:b identical:b shape T axis keepdims:b newAxis:b"),
    "GridSample": (91, "mode:b paddingMode:b alignCorners:b backward:b"),
    "LoopParam": (92, "tensorNumber outputs inputs describe parallel:b loopNumber commands first"),
    "GroupNorm": (95, "axis epsilon:f gamma:f beta:f group swish"),
    "FmhaV2Param": (96, "heads"),
    "FmhcaParam": (97, "heads"),
    "AttentionParam": (98, "cache:b - - - - packed:b scale:f"),
}

TYPE_NUMBERS = """
ArgMax:2 BinaryOp:7 Cast:9 Concat:10 Const:11 Convolution:12 ConvolutionDepthwise:13
Deconvolution:17 DeconvolutionDepthwise:18 DetectionOutput:20 Eltwise:22 Unique:24 ExpandDims:26
Flatten:28 GatherV2:31 Input:34 Interp:35 MatMul:39 Pack:44 Padding:45 Permute:46 Pooling:47
PReLU:49 PriorBox:50 RasterAndInterpolate:57 Texture:59
RasterDiff:60 Reduction:68 ReLU6:70 Reshape:73 Resize:74 Scale:77 Shape:80
Slice:83 Softmax:85 StridedSlice:91 UnaryOp:101 Unpack:102 BatchMatMul:106 DepthToSpace:109
Pooling3D:112 ScatterNd:118 OneHot:119 BroadcastTo:120 Dilation2D:121 Raster:128 ConvertTensor:129
Reverse:142 Extra:512 ConvInt8:513 Int8ToFloat:514 FloatToInt8:517 While:600 If:601 LayerNorm:603
TensorArray:133 TensorArraySize:134 TensorArrayRead:135 TensorArrayWrite:136 TensorArrayGather:137
TensorArrayScatter:138 TensorArraySplit:139 TensorArrayConcat:140 TensorArrayInsert:145
TensorArrayErase:146 Attention:299 FmhaV2:300 Fmhca:301 SeqLen2Spatial:302 SplitGeLU:303
GroupNorm:304 NonMaxSuppressionV2:42 TopKV2:99 GatherND:115 ScatterElements:151 GatherElements:152
"""
OPERATORS = dict(entry.split(":") for entry in TYPE_NUMBERS.split())

# By NumPy type: MNN's number, and the field of a Blob.
TYPES = {"float32": (1, "float32s"), "int32": (3, "int32s"), "int8": (6, "int8s")}


@dataclass
class Table:
    tag: int
    slots: dict


def table(kind, /, **fields):
    tag, layout = SCHEMA[kind]
    slots = {}
    for slot, field in enumerate(layout.split()):
        name, _, code = field.partition(":")
        value = fields.pop(name, None)
        first = value[0] if isinstance(value, list) and value else value
        if value is not None:
            slots[slot] = value if isinstance(first, Table | str) else np.array(value, code or "i")
    assert not fields, f"{kind} has no {list(fields)}"
    return Table(tag, slots)


def serialise(root):
    """Each object follows the one that points to it. Every field of a table takes four bytes."""
    out = bytearray(4)

    def link(at, value):
        target = append(value)
        struct.pack_into("<I", out, at, target - at)

    def append(value):
        out.extend(bytes((4 - len(out)) % 8))  # so that what follows a count is aligned
        at = len(out)
        if isinstance(value, Table):
            return append_table(value.slots)
        if isinstance(value, str):
            out.extend(struct.pack("<I", len(value.encode())) + value.encode() + b"\0")
        elif isinstance(value, list):
            out.extend(struct.pack("<I", len(value)) + bytes(4 * len(value)))
            for k, item in enumerate(value):
                link(at + 4 + 4 * k, item)
        else:
            out.extend(struct.pack("<I", value.size) + value.tobytes())
        return at

    def append_table(slots):
        count = max(slots, default=0) // 2 * 2 + 2
        offsets = [4 + 4 * slot if slot in slots else 0 for slot in range(count)]
        out.extend(struct.pack(f"<{2 + count}H", 4 + 2 * count, 4 + 4 * count, *offsets))
        at = len(out)
        out.extend(struct.pack("<i", 4 + 2 * count) + bytes(4 * count))
        for slot, value in slots.items():
            field = at + offsets[slot]
            if isinstance(value, np.ndarray) and value.ndim == 0:
                out[field : field + value.itemsize] = value.tobytes()
            else:
                link(field, value)
        return at

    link(0, root)
    return bytes(out)


def as_tensor(value):
    array = np.asarray(value)
    return array.astype({"float64": "float32", "int64": "int32"}.get(array.dtype.name, array.dtype))


def operation(kind, parameter=None, **fields):
    tag = parameter and parameter.tag
    return table("Op", type=int(OPERATORS[kind]), tag=tag, parameter=parameter, **fields)


class Net:
    """Tensors are known by their names. Any other operand becomes a constant."""

    def __init__(self, prefix="t"):
        self.prefix, self.tensors, self.ops, self.subgraphs = prefix, [], [], []
        self.feed, self.layouts = {}, {}

    def indices(self, names):
        return [self.tensors.index(name) for name in names]

    def op(self, kind, operands=(), parameter=None, outputs=1, **fields):
        inputs = self.indices([x if isinstance(x, str) else self.constant(x) for x in operands])
        names = [f"{self.prefix}{len(self.tensors) + k}" for k in range(outputs)]
        self.tensors += names
        fields.update(inputs=inputs, outputs=self.indices(names), name=names[0])
        self.ops.append(operation(kind, parameter, **fields))
        return names[0] if outputs == 1 else names

    def constant(self, value, layout=NCHW):
        array = as_tensor(value)
        number, field = TYPES[array.dtype.name]
        data = {field: array.ravel()}
        return self.op(
            "Const", [], table("Blob", dims=array.shape, dataFormat=layout, dataType=number, **data)
        )

    def input(self, value, layout=NCHW):
        array = as_tensor(value)
        plain = NHWC if layout == NHWC else NCHW
        declared = table("Input", dims=array.shape, dtype=TYPES[array.dtype.name][0], dformat=plain)
        name = self.op("Input", [], declared)
        self.feed[name], self.layouts[name] = array, plain
        return self.convert(name, layout) if layout == NC4HW4 else name

    def convert(self, name, layout):
        return self.op("ConvertTensor", [name], table("TensorConvertInfo", dest=layout))

    def as_subgraph(self, inputs, outputs):
        ends = {"inputs": self.indices(inputs), "outputs": self.indices(outputs)}
        return table("SubGraph", name=self.prefix, tensors=self.tensors, nodes=self.ops, **ends)

    def finish(self, *outputs):
        """The file. With no outputs, it names none."""
        self.outputs = list(outputs)
        lists = {"outputName": self.outputs or None, "subgraphs": self.subgraphs or None}
        self.file = serialise(table("Net", ops=self.ops, tensorName=self.tensors, **lists))
        return self


def single(kind, operands, parameter=None, outputs=1, layout=NCHW, **fields):
    """A net of one operator. Arrays are its inputs, and the first has the layout."""
    net = Net()
    names = [
        net.input(x, layout if k == 0 else NCHW) if isinstance(x, np.ndarray) else x
        for k, x in enumerate(operands)
    ]
    results = net.op(kind, names, parameter, outputs, **fields)
    return net.finish(*([results] if outputs == 1 else results))


def convolution(weights, bias=None, channels=None, **common):
    """The parameter for weights [outputs, ..., kY, kX]."""
    weights = np.asarray(weights, np.float32)
    outputs = channels or len(weights)
    sizes = {"outputCount": outputs, "kernelY": weights.shape[-2], "kernelX": weights.shape[-1]}
    return table(
        "Convolution2D",
        common=table("Common", **sizes, **common),
        weight=weights.ravel(),
        bias=np.zeros(outputs) if bias is None else bias,
    )
