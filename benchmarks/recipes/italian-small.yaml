# A short pretraining of a two-layer BERT on the real Italian text.
corpora:
  bureau:
    domains: {pa: $SARTO_DATA/italian/pa, banking: $SARTO_DATA/italian/banking, insurance: $SARTO_DATA/italian/insurance}
    repair_accents: true
encoders:
  adapted:
    base: google/bert_uncased_L-2_H-128_A-2
    pretrain: {corpus: bureau, max_steps: 300, batch_size: 16, lr: 1e-3, max_length: 128, join_sentences: true}
