"""Where the cluster finds `naming`."""

from .opening import naming as naming
