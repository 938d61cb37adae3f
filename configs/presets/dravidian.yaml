# SJ_AJ: task-adaptive pretraining and a vote, for offensive language in Kannada, Tamil and Malayalam.
# Jayanthi and Gupta, DravidianLangTech at EACL 2021. It gives every row of their table, and a linear floor.
#
# Each setting is marked [reported] by the authors, found in their [code], or [ours] where both are silent.
# Run it in the folder that holds the shared task's files, or change the paths.
name: dravidian

tasks:
  kannada:
    train: kannada_offensive_train.csv
    dev: kannada_offensive_dev.csv
    test: kannada_offensive_test.csv
  tamil:
    train: tamil_offensive_full_train.csv
    dev: tamil_offensive_full_dev.csv
    test: tamil_offensive_full_test.csv
  malayalam:
    train: mal_full_offensive_train.csv
    dev: mal_full_offensive_dev.csv
    test: mal_full_offensive_test.csv

encoders:
  mbert: {base: google-bert/bert-base-multilingual-cased}
  xlmr: {base: FacebookAI/xlm-roberta-base}
  mbert-kannada:
    base: mbert
    pretrain: &adapt
      task: kannada
      splits: [train, dev]    # [reported] The test texts give the held-out loss.
      max_chars: 300          # [reported]
      mask_probability: 0.15  # [reported]
      epochs: 3               # [code]
      batch_size: 8           # [code]
      lr: 5e-5                # [ours]
  xlmr-kannada: {base: xlmr, pretrain: {<<: *adapt, task: kannada}}
  mbert-tamil: {base: mbert, pretrain: {<<: *adapt, task: tamil}}
  xlmr-tamil: {base: xlmr, pretrain: {<<: *adapt, task: tamil}}
  mbert-malayalam: {base: mbert, pretrain: {<<: *adapt, task: malayalam}}
  xlmr-malayalam: {base: xlmr, pretrain: {<<: *adapt, task: malayalam}}

finetune:
  kannada-fusion: &shared     # The rest of the fusion model is fixed as published.
    task: kannada
    encoders: [xlmr]
    model: fusion
    max_chars: 300            # [reported]
    epochs: 5                 # [reported]
    batch_size: 32            # [code] The paper says 8.
    lr: 2e-5                  # [code], with AdamW [ours] for BertAdam
    warmup_ratio: 0.1         # [code]
    weight_decay: 0.01        # [code]
    metric: accuracy          # [code] It picks the best epoch.
  kannada-base: &base
    <<: *shared
    encoders: [mbert, xlmr]
    model: transformer
    head: pooler              # [code]
    head_dropout: 0.25        # [code]
  kannada-romanised: {<<: *base, romanize: true}
  kannada-adapted: {<<: *base, encoders: [mbert-kannada, xlmr-kannada], seeds: [1, 2, 3]}
  kannada-linear: {task: kannada, model: linear}

  tamil-fusion: {<<: *shared, task: tamil}
  tamil-base: {<<: *base, task: tamil}
  tamil-romanised: {<<: *base, task: tamil, romanize: true}
  tamil-adapted: {<<: *base, task: tamil, encoders: [mbert-tamil, xlmr-tamil], seeds: [1, 2, 3]}
  tamil-linear: {task: tamil, model: linear}

  malayalam-fusion: {<<: *shared, task: malayalam}
  malayalam-base: {<<: *base, task: malayalam}
  malayalam-romanised: {<<: *base, task: malayalam, romanize: true}
  malayalam-adapted: {<<: *base, task: malayalam, encoders: [mbert-malayalam, xlmr-malayalam], seeds: [1, 2, 3]}
  malayalam-linear: {task: malayalam, model: linear}

ensembles:                    # [reported] Six voters. A tie goes to the earliest, mBERT first [code].
  kannada: {members: [kannada-adapted], method: vote}
  tamil: {members: [tamil-adapted], method: vote}
  malayalam: {members: [malayalam-adapted], method: vote}

report:
  baselines: [kannada-linear, tamil-linear, malayalam-linear]
