# The whole chain in a few minutes, with a two-layer BERT and a synthetic sample that comes with Sarto.
# To use your own data, change the paths. They are relative to this file.
name: demo

corpora:                  # Unlabelled text, by domain: files, folders or globs.
  town:
    domains:
      notices: $SARTO_PRESETS/demo/notices.txt
      minutes: $SARTO_PRESETS/demo/minutes.txt
    held_out: 0.1

tasks:                    # Labelled files. `sarto inspect FILE` shows how one is read.
  requests:
    kind: classification
    train: $SARTO_PRESETS/demo/requests_train.csv
    dev: $SARTO_PRESETS/demo/requests_dev.csv
    test: $SARTO_PRESETS/demo/requests_test.csv

encoders:
  tiny:
    base: google/bert_uncased_L-2_H-128_A-2     # A hub name, a folder, or another encoder.
  town-bert:
    base: tiny
    vocab: {corpus: town, new_terms: 10}
    pretrain: {corpus: town, epochs: 5, batch_size: 32, lr: 1e-3, max_length: 64}

fill_mask:
  words: {corpus: town, encoders: [tiny, town-bert], k: [1, 5]}

finetune:                 # One model for each encoder and seed.
  adapted: {task: requests, encoders: [town-bert], seeds: [1, 2, 3], epochs: 5, batch_size: 16, lr: 5e-4}
  ngrams: {task: requests, model: linear}

ensembles:
  final: {members: [adapted, ngrams], method: vote}

report:
  baselines: [ngrams]
