# SJ_AJ's table for Kannada, with the settings of the preset `dravidian`.
# To fit on CPUs, the adapted encoders have trimmed vocabularies, and the adapted XLM-R trains in bf16.
tasks:
  kannada:
    train: $SARTO_DATA/dravidian/kannada_offensive_train.csv
    dev: $SARTO_DATA/dravidian/kannada_offensive_dev.csv
    test: $SARTO_DATA/dravidian/kannada_offensive_test.csv
encoders:
  mbert: {base: google-bert/bert-base-multilingual-cased}
  xlmr: {base: FacebookAI/xlm-roberta-base}
  mbert-kannada:
    base: mbert
    trim: {task: kannada}
    pretrain: &adapting
      task: kannada
      splits: [train, dev]
      max_chars: 300
      epochs: 3
      batch_size: 8
      lr: 5e-5
  xlmr-kannada:
    base: xlmr
    trim: {task: kannada}
    pretrain: {<<: *adapting, precision: bf16}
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
  adapted-mbert: {<<: *base, encoders: [mbert-kannada], seeds: [1, 2, 3]}
  adapted-xlmr: {<<: *base, encoders: [xlmr-kannada], seeds: [1, 2, 3], precision: bf16}
  linear: {task: kannada, model: linear}
ensembles:
  six: {members: [adapted-mbert, adapted-xlmr], method: vote}
report:
  baselines: [linear]
