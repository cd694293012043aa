"""The LightningModules: `fmp.FMPNet`, `maxout.MaxoutNet`, `dcti.DCTINet`, `compact.CompactNet`, `custom.CustomNet`.

Nothing is imported here, so that `modules.layers` needs only torch.
"""
