/* usage: jack_tones NAME [HZ AMPLITUDE]...
 * A JACK client with a port for each tone. With no tone, tells whether NAME has ports. */
#include <jack/jack.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_TONES = 8 };

static struct tone {
    jack_port_t *port;
    double step, amplitude, phase;
} tones[MOST_TONES];

static int play(jack_nframes_t count, void *unused)
{
    (void)unused;
    for (struct tone *tone = tones; tone < tones + MOST_TONES && tone->port; tone++) {
        float *samples = jack_port_get_buffer(tone->port, count);
        for (jack_nframes_t i = 0; i < count; i++) {
            samples[i] = (float)(tone->amplitude * sin(tone->phase));
            tone->phase += tone->step;
        }
    }
    return 0;
}

int main(int argc, char **argv)
{
    jack_client_t *client = jack_client_open(argc > 2 ? argv[1] : "probe", JackNoStartServer, NULL);
    if (!client)
        return EXIT_FAILURE;
    if (argc == 2) {
        const char **ports = jack_get_ports(client, argv[1], NULL, 0);
        jack_client_close(client);
        return ports ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    for (int i = 0; i < (argc - 2) / 2 && i < MOST_TONES; i++) {
        char name[16];
        snprintf(name, sizeof name, "out_%d", i + 1);
        tones[i] = (struct tone){
            .port = jack_port_register(client, name, JACK_DEFAULT_AUDIO_TYPE, JackPortIsOutput, 0),
            .step = 2 * M_PI * strtod(argv[2 + 2 * i], NULL) / jack_get_sample_rate(client),
            .amplitude = strtod(argv[3 + 2 * i], NULL),
        };
    }
    if (jack_set_process_callback(client, play, NULL) != 0 || jack_activate(client) != 0)
        return EXIT_FAILURE;
    return pause();
}
