# Where a run goes, and how often it reports. `ppcore inspect --modules Settings` lists every key.
device: auto
worker_num: auto
save_dir: output
log_iter: 20
snapshot_epoch: 1
