import os

# Before Keras is imported, so that the user's own settings cannot change the peer.
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
