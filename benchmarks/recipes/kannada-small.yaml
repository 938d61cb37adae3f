# Task-adaptive pretraining, three seeds and a vote on the real Kannada files, with a two-layer BERT.
tasks:
  kannada:
    train: $SARTO_DATA/dravidian/kannada_offensive_train.csv
    dev: $SARTO_DATA/dravidian/kannada_offensive_dev.csv
    test: $SARTO_DATA/dravidian/kannada_offensive_test.csv
encoders:
  adapted:
    base: google/bert_uncased_L-2_H-128_A-2
    pretrain: {task: kannada, epochs: 3, batch_size: 32, lr: 5e-4, max_chars: 300}
finetune:
  adapted: {task: kannada, encoders: [adapted], seeds: [1, 2, 3], epochs: 4, lr: 3e-4, max_chars: 300}
ensembles:
  vote: {members: [adapted], method: vote}
