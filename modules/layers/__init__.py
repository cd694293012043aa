"""Plain `torch.nn` layers for anyone's net. Importing them does not import Lightning."""

from modules.layers.affine import Conv2d, Linear
from modules.layers.draws import shared_draws
from modules.layers.dropout import ChannelDropout, Dropout
from modules.layers.field import CentreInField
from modules.layers.fractional import FractionalMaxPool2d
from modules.layers.maxout import Maxout, MaxoutConv2d, MaxoutLinear, UntiedBias, max_norm_
from modules.layers.pooling import GlobalMaxPool2d, MaxPool2d, StochasticPool2d
from modules.layers.whitening import PatchWhitening

__all__ = [
    "CentreInField",
    "ChannelDropout",
    "Conv2d",
    "Dropout",
    "FractionalMaxPool2d",
    "GlobalMaxPool2d",
    "Linear",
    "MaxPool2d",
    "Maxout",
    "MaxoutConv2d",
    "MaxoutLinear",
    "PatchWhitening",
    "StochasticPool2d",
    "UntiedBias",
    "max_norm_",
    "shared_draws",
]
