#include "base/macros.h"
#include "codec/npy.h"
#include "memory_file.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct bytes make_file(const char *text, const void *values, size_t value_bytes)
{
    struct bytes bytes;
    FILE *file = open_for_writing(&bytes);
    fprintf(file, "\x93NUMPY%c%c%c%c%s", 1, 0, (int)(strlen(text) % 256), (int)(strlen(text) / 256),
            text);
    fwrite(values, 1, value_bytes, file);
    fclose(file);
    return bytes;
}

/* Returns the values, or NULL. */
static void *read_all(struct bytes bytes, enum npy_type type, spectrad_error *error)
{
    FILE *file = open_for_reading(bytes);
    struct npy_header header;
    void *values = NULL;
    if (npy_read_header(file, &header, error)) {
        /* No file holds more values than bytes, and a reader must see that before it stores any. */
        values = malloc(MIN(header.count, bytes.length) * npy_type_bytes(type));
        if (!npy_read(file, &header, type, values, NULL, error)) {
            free(values);
            values = NULL;
        }
    }
    fclose(file);
    return values;
}

static void headers_of_other_writers_are_read(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "{'descr':'|u1','fortran_order':False,'shape':(2,3)}",
        "{\"shape\": (2L, 3L), \"fortran_order\": False, \"descr\": \"u1\"}\n",
        " { 'fortran_order' : True ,\n\t'shape' : ( 6 , ) , 'descr' : '=i1' , }  \n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct bytes bytes = make_file(texts[i], "\1\2\3\4\5\6", 6);
        float *values = read_all(bytes, NPY_FLOAT32, NULL);
        assert_non_null(values);
        assert_memory_equal(values, ((float[]){1, 2, 3, 4, 5, 6}), 6 * sizeof(float));
        free(values);
        free(bytes.data);
    }
}

static void bad_headers_name_their_fault(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "a dictionary"},
        {"{'descr': 'u1', 'shape': (1,)}", "'fortran_order'"},
        {"{'descr': 'u1', 'fortran_order': 0, 'shape': (1,)}", "True or False"},
        {"{'descr': 'u1', 'fortran_order': False, 'shape': (-1,)}", "a length"},
        {"{'descr': 'u1', 'fortran_order': False, 'shape': (1 1)}", "a comma"},
        {"{'descr': 'u1', 'fortran_order': False, 'shape': (1,)} x", "its end"},
        {"{'descr': 'u3', 'fortran_order': False, 'shape': (1,)}", "unknown type ('u3')"},
        {"{'descr': '<', 'fortran_order': False, 'shape': (1,)}", "unknown type"},
        {"{'descr': '\x1b[1m', 'fortran_order': False, 'shape': (1,)}", "a type such as"},
        {"{'descr': 'u1', 'fortran_order': False, 'shape': (18446744073709551617,)}", "too large"},
        {"{'descr': 'u1', 'fortran_order': False, 'shape': (4294967296, 4294967296)}", "too large"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        spectrad_error error = {0};
        struct bytes bytes = make_file(cases[i][0], "\1", 1);
        assert_null(read_all(bytes, NPY_FLOAT32, &error));
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], error.message);
        free(bytes.data);
    }
}

static void every_half_precision_number_is_exact(void **state)
{
    (void)state;
    static uint8_t halves[2 << 16];
    for (size_t bits = 0; bits < 1 << 16; bits++) {
        halves[2 * bits] = (uint8_t)(bits >> 8);
        halves[2 * bits + 1] = (uint8_t)bits;
    }
    struct bytes bytes = make_file("{'descr': '>f2', 'fortran_order': False, 'shape': (65536,)}",
                                   halves, sizeof halves);
    double *values = read_all(bytes, NPY_FLOAT64, NULL);
    assert_non_null(values);
    /* From 0 up, the gap is 2⁻²⁴ for the first 2,048 numbers, and then doubles every 1,024. */
    double expected = 0;
    for (int bits = 0; bits < 0x7c00; bits++) {
        assert_true(values[bits] == expected && values[0x8000 + bits] == -expected);
        expected += ldexp(1, MAX(bits / 1024, 1) - 25);
    }
    assert_true(values[0x7c00] == INFINITY && values[0xfc00] == -INFINITY && isnan(values[0x7e00]));
    free(values);
    free(bytes.data);
}

static void what_is_written_is_read_back(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        enum npy_type type = (enum npy_type)random_below(&seed, 4);
        size_t axes = 1 + random_below(&seed, NPY_MAX_AXES), shape[NPY_MAX_AXES], count = 1;
        for (size_t axis = 0; axis < axes; axis++) {
            shape[axis] = count < 1000 ? 1 + random_below(&seed, 120) : 1;
            count *= shape[axis];
        }
        size_t length = count * npy_type_bytes(type);
        uint8_t *values = malloc(length);
        for (size_t i = 0; i < length; i++)
            values[i] = (uint8_t)random_below(&seed, 256);

        struct bytes bytes;
        FILE *file = open_for_writing(&bytes);
        assert_true(npy_write(file, type, axes, shape, values, NULL, NULL));
        fclose(file);
        assert_int_equal((bytes.length - length) % 64, 0);
        void *back = read_all(bytes, type, NULL);
        assert_non_null(back);
        assert_int_equal(memcmp(back, values, length), 0);
        free(back);
        free(values);
        free(bytes.data);
    }
}

static void mutated_files_are_read_or_refused_in_plain_text(void **state)
{
    (void)state;
    static const char text[] = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 13, 4), }\n";
    static const int16_t values[2 * 13 * 4];
    struct bytes original = make_file(text, values, sizeof values);
    unsigned seed = 2, accepted = 0;
    for (int round = 0; round < 50000; round++) {
        struct bytes bytes = mutate(original, original.length - sizeof values, &seed);
        spectrad_error error = {0};
        void *read = read_all(bytes, NPY_COMPLEX128, &error);
        accepted += read != NULL;
        assert_true(read || (error.message[0] && error.code != SPECTRAD_ERROR_SYSTEM));
        for (const char *c = error.message; *c; c++)
            assert_in_range(*c, ' ', '~');
        free(read);
        free(bytes.data);
    }
    assert_in_range(accepted, 100, 5000);
    free(original.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_of_other_writers_are_read),
        cmocka_unit_test(bad_headers_name_their_fault),
        cmocka_unit_test(every_half_precision_number_is_exact),
        cmocka_unit_test(what_is_written_is_read_back),
        cmocka_unit_test(mutated_files_are_read_or_refused_in_plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
