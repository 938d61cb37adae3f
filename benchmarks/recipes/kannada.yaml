# SJ_AJ's mBERT rows on Kannada, one seed each, and their mean with the linear model.
# The settings are those of the preset `dravidian`.
tasks:
  kannada:
    train: $SARTO_DATA/dravidian/kannada_offensive_train.csv
    dev: $SARTO_DATA/dravidian/kannada_offensive_dev.csv
    test: $SARTO_DATA/dravidian/kannada_offensive_test.csv
encoders:
  mbert: {base: google-bert/bert-base-multilingual-cased}
  mbert-kannada:
    base: mbert
    pretrain:
      task: kannada
      splits: [train, dev]
      max_chars: 300
      epochs: 3
      batch_size: 8
      lr: 5e-5
finetune:
  base: &base
    task: kannada
    encoders: [mbert]
    max_chars: 300
    epochs: 5
    batch_size: 32
    lr: 2e-5
    warmup_ratio: 0.1
    weight_decay: 0.01
    metric: accuracy
    head: pooler
    head_dropout: 0.25
  adapted: {<<: *base, encoders: [mbert-kannada]}
  linear: {task: kannada, model: linear}
ensembles:
  three: {members: [base, adapted, linear], method: mean}
report:
  baselines: [linear]
