"""A program that trains, saves and reloads a model, on any release. It writes to the current folder."""

LSTM = """
import numpy as np, tensorflow as tf
keras = tf.keras
x = np.random.RandomState(0).rand(64, 5, 2).astype("float32")
y = x.sum(axis=(1, 2))[:, None]
model = keras.Sequential([keras.layers.InputLayer((5, 2)), keras.layers.LSTM(4), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.05), keras.losses.MeanSquaredError())
losses = model.fit(x, y, epochs=5, verbose=0).history["loss"]
assert losses[-1] < losses[0], losses
model.save("model.h5")
np.testing.assert_allclose(keras.models.load_model("model.h5").predict(x), model.predict(x), rtol=1e-5)
print("RELOADED")
"""
