"""The biometric model: features, embeddings, templates, score normalisation and decisions.

It takes and returns arrays, and knows nothing of storage or the server. In array shapes, n is the
number of attempts, K the number of keys, and D the embedding size. Key times, `keys_ms`, are
(n, K, 2): the press and the release of each key.
"""
