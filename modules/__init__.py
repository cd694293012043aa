"""The LightningModules: `fmp.FMPNet`, `maxout.MaxoutNet`, `dcti.DCTINet` and `custom.CustomNet`.

Nothing is imported here, so that `modules.layers` needs only torch.
"""
