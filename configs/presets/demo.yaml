# The whole chain in a few minutes, with a two-layer BERT. The sample is model-written and model-labelled.
# To use your own data, change the paths. They are relative to this file.
name: demo

corpora:                  # Unlabelled text, by domain: files, folders or globs.
  town:
    domains:
      notices: $SARTO_PRESETS/demo/notices.txt
      minutes: $SARTO_PRESETS/demo/committee_minutes.txt
    held_out: 0.1

tasks:                    # Labelled files. `sarto inspect FILE` shows how one is read.
  requests:
    kind: classification
    train: $SARTO_PRESETS/demo/routing_train.csv
    dev: $SARTO_PRESETS/demo/routing_dev.csv
    test: $SARTO_PRESETS/demo/routing_test.csv

encoders:
  tiny:
    base: google/bert_uncased_L-2_H-128_A-2     # A hub name, a folder, or another encoder.
  town-bert:
    base: tiny
    vocab: {corpus: town, new_terms: 30}
    pretrain: {corpus: town, epochs: 5, batch_size: 48, lr: 1e-3, mask_probability: 0.25, max_length: 64}

fill_mask:
  words: {corpus: town, encoders: [tiny, town-bert], k: [1, 5]}

finetune:                 # One model for each encoder and seed. The report compares town-bert with its base.
  adapted: {task: requests, encoders: [tiny, town-bert], seeds: [1, 2, 3], epochs: 4, batch_size: 16, lr: 1e-3}
  ngrams: {task: requests, model: linear}

ensembles:
  final: {members: [adapted, ngrams], method: vote}

report:
  baselines: [ngrams]     # Any row of the tables, such as adapted/tiny.
