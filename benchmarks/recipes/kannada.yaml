# SJ_AJ's table for Kannada, with the settings of the preset `dravidian`.
# To fit on CPUs, it trims the vocabularies before pretraining.
tasks:
  kannada:
    train: $SARTO_DATA/dravidian/kannada_offensive_train.csv
    dev: $SARTO_DATA/dravidian/kannada_offensive_dev.csv
    test: $SARTO_DATA/dravidian/kannada_offensive_test.csv
encoders:
  mbert: {base: google-bert/bert-base-multilingual-cased}
  xlmr: {base: FacebookAI/xlm-roberta-base}
  mbert-kannada: &adapted
    base: mbert
    trim: {task: kannada}
    pretrain:
      task: kannada
      splits: [train, dev]
      max_chars: 300
      epochs: 3
      batch_size: 8
      lr: 5e-5
  xlmr-kannada: {<<: *adapted, base: xlmr}
finetune:
  fusion: &shared
    task: kannada
    encoders: [xlmr]
    model: fusion
    max_chars: 300
    epochs: 5
    batch_size: 32
    lr: 2e-5
    warmup_ratio: 0.1
    weight_decay: 0.01
    metric: accuracy
  base: &base
    <<: *shared
    encoders: [mbert, xlmr]
    model: transformer
    head: pooler
    head_dropout: 0.25
  romanised: {<<: *base, romanize: true}
  adapted: {<<: *base, encoders: [mbert-kannada, xlmr-kannada], seeds: [1, 2, 3]}
  linear: {task: kannada, model: linear}
ensembles:
  six: {members: [adapted], method: vote}
report:
  baselines: [linear]
