package org.jagentic.knowledge.corpus;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Base64;

/** Vectors as they are stored: 32-bit floats, little-endian. */
public final class Vectors {
  private Vectors() {}

  public static byte[] toBytes(float[] vector) {
    ByteBuffer bytes = ByteBuffer.allocate(4 * vector.length).order(ByteOrder.LITTLE_ENDIAN);
    bytes.asFloatBuffer().put(vector);
    return bytes.array();
  }

  public static float[] fromBytes(byte[] bytes) {
    float[] vector = new float[bytes.length / 4];
    ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer().get(vector);
    return vector;
  }

  public static String toText(float[] vector) {
    return Base64.getEncoder().encodeToString(toBytes(vector));
  }

  public static float[] fromText(String base64) {
    return fromBytes(Base64.getDecoder().decode(base64));
  }

  /** A copy of length 1. Zeros stay zeros. */
  public static float[] normalized(float[] vector) {
    double length = Math.sqrt(Similarity.dot(vector, vector));
    return scaled(vector, length == 0 ? 1 : 1 / length);
  }

  static float[] scaled(float[] vector, double factor) {
    float[] scaled = new float[vector.length];
    for (int i = 0; i < vector.length; i++) {
      scaled[i] = (float) (vector[i] * factor);
    }
    return scaled;
  }
}
