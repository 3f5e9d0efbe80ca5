"""8-bit products for an encoder that plain 8-bit activations would ruin."""

from typing import Any

PRECISION = "int8 in blocks"
_BLOCK = 128


def in_blocks(model: Any) -> Any:
    """The ONNX model with each feed-forward layer's second product scaled a block at a time.

    In a model such as MPNet a few inputs of that product are huge, and one scale for all would round the rest to zero.
    Blocks are slower, so the other products are left for the usual quantiser.
    """
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    narrowing = {each.name for each in model.graph.initializer if len(each.dims) == 2 and each.dims[0] > each.dims[1]}
    others = [node.name for node in model.graph.node if node.op_type != "MatMul" or node.input[1] not in narrowing]
    quantiser = MatMulNBitsQuantizer(
        model, bits=8, block_size=_BLOCK, is_symmetric=True, accuracy_level=4, nodes_to_exclude=others
    )
    quantiser.process()
    return quantiser.model.model
