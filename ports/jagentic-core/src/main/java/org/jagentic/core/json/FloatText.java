package org.jagentic.core.json;

import com.fasterxml.jackson.core.io.NumberOutput;
import java.math.BigDecimal;
import java.math.MathContext;

/** Python's {@code repr} of a float: the fewest digits that read back as the same number. */
final class FloatText {
  private FloatText() {}

  static String of(double number) {
    if (!Double.isFinite(number)) {
      throw new JsonException(number + " is not JSON");
    }
    if (number == 0) {
      return Double.toString(number);
    }
    BigDecimal decimal = shortest(Math.abs(number));
    int exponent = decimal.precision() - decimal.scale() - 1;
    String text = exponent < -4 || exponent >= 16 ? scientific(decimal, exponent) : plain(decimal);
    return number < 0 ? "-" + text : text;
  }

  private static BigDecimal shortest(double number) {
    // Before JDK 19, Double.toString sometimes gives more digits than it needs. Jackson's does not,
    // but it never gives fewer than two: 4.9E-324 where 5e-324 would do.
    BigDecimal decimal = new BigDecimal(NumberOutput.toString(number, true));
    if (number < Double.MIN_NORMAL) {
      BigDecimal oneDigit = decimal.round(new MathContext(1));
      decimal = oneDigit.doubleValue() == number ? oneDigit : decimal;
    }
    return decimal.stripTrailingZeros();
  }

  private static String plain(BigDecimal decimal) {
    return decimal.setScale(Math.max(1, decimal.scale())).toPlainString();
  }

  private static String scientific(BigDecimal decimal, int exponent) {
    int size = Math.abs(exponent);
    String mantissa = decimal.scaleByPowerOfTen(-exponent).toPlainString();
    return mantissa + (exponent < 0 ? "e-" : "e+") + (size < 10 ? "0" : "") + size;
  }
}
