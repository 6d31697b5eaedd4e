"""Brain tumour segmentation on BraTS folders. Research software: not for diagnosis.

brats (files) -> scans (arrays on the network's grid) -> batches -> training -> checkpoints -> prediction
"""
